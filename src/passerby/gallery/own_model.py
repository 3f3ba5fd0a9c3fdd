"""Finding the model that made a gallery's vectors, so that no command needs `--model`."""

import os
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from passerby.core.errors import PasserbyError
from passerby.core.manifest import BUNDLED, MANIFEST, bundled_name, read_manifest
from passerby.gallery.store import Store


def find_model(store: Store) -> Path | None:
    """Its folder. The gallery may be a stranger's, so a path counts only with the fingerprint."""
    settings = store.settings
    for path in settings.model_paths:
        if PureWindowsPath(path).drive.startswith("\\\\"):  # even a look would contact that host
            continue
        folder = (_home(store) or Path()) / path
        with suppress(PasserbyError, OSError, ValueError):
            manifest = read_manifest(folder) if (folder / MANIFEST).is_file() else None
            if manifest and manifest.fingerprint == settings.fingerprint and not manifest.threshold:
                return Path(os.path.normpath(folder))
    name = bundled_name(settings.fingerprint)
    return BUNDLED / name if name else None


def model_paths(store: Store, folder: Path) -> list[str]:
    """Where it is, and the way there from a gallery's file, for when the two move together."""
    if folder.parent == BUNDLED:
        return []
    paths = [str(folder.resolve())]
    if home := _home(store):
        with suppress(ValueError):  # on another drive
            paths.append(os.path.relpath(paths[0], home))
    # JSON cannot hold a name that is not Unicode.
    return [path for path in paths if path.encode(errors="ignore").decode() == path]


def _home(store: Store) -> Path | None:
    return None if "://" in store.name else Path(store.name).resolve().parent
