"""Selecting sources by path, label and camera. Call this inside a transaction."""

import os
from collections.abc import Iterator

from passerby.gallery.arguments import Sources, linked_files, source_names
from passerby.gallery.store import Store
from passerby.gallery.stored import Source


def find_sources(
    store: Store, paths: Sources | None, label: str | None = None, camera: str | None = None
) -> Iterator[Source]:
    """A path matches a source or its copy and, as a folder, everything below it."""
    given = set() if paths is None else source_names(paths)
    exact = given | set(linked_files(given))
    folders = tuple(name.removesuffix(os.sep) + os.sep for name in given)
    for source in store.all_sources():
        if (
            (names := source.names)
            and label in (None, names.label)
            and camera in (None, names.camera)
            and (paths is None or any(p in exact or p.startswith(folders) for p in names.files))
        ):
            yield source
