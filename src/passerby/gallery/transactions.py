"""The rules that hold in every store: one model, retention, erasure that completes, and the log."""

import secrets
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path

from passerby.core.errors import PasserbyError, StorageError
from passerby.core.files import StrPath
from passerby.core.manifest import BUNDLED
from passerby.core.progress import log
from passerby.gallery.erasure import expire
from passerby.gallery.own_model import find_model, model_paths
from passerby.gallery.sqlite import SqliteStore
from passerby.gallery.store import LogRow, Store
from passerby.gallery.stored import Settings
from passerby.runtime.embedder import Embedder

# Seconds that a reader waits for a writer, to do its own small writes.
LOG_WAIT_AT_CLOSE = 5.0
TIDY_WAIT = 1.0


def _open_store(location: StrPath, create: bool) -> Store:
    if str(location).startswith(("postgresql://", "postgres://")):
        from passerby.gallery.postgres import PostgresStore

        return PostgresStore(str(location))
    if "://" in str(location):  # not echoed: it may hold a password
        raise PasserbyError("A gallery is a file's path, or a URL that starts with postgresql://.")
    if Path(location).is_dir():
        raise PasserbyError(
            f"{location} is a folder, not a gallery: name a file such as site.gallery."
        )
    return SqliteStore(Path(location), create)


class Transactions:
    """Every read and write of a gallery passes through here, one thread at a time."""

    def __init__(self, location: StrPath, embedder: Embedder | None, create: bool) -> None:
        self.store = _open_store(location, create)
        self._lock = threading.RLock()
        self._unlogged: list[LogRow] = []
        try:
            self._prepare(embedder, create)
        except BaseException:
            self.store.close()
            raise

    def _prepare(self, embedder: Embedder | None, create: bool) -> None:
        store = self.store
        with store.reading():
            exists = store.exists()
        if not exists:
            if not create:
                raise PasserbyError(
                    f"{store.name} holds no gallery: make one with `passerby index`."
                )
            first = embedder or Embedder()
            settings = Settings(
                first.manifest.fingerprint, first.dimensions, secrets.token_bytes(16)
            )
            settings.model_paths = model_paths(store, first.folder)
            with store.writing():
                if not store.exists():  # another process may have been first
                    store.create(settings)
        with store.reading():
            version = store.version()
        if version == 1:
            from passerby.gallery.format1 import upgrade

            upgrade(store)
        with store.reading():
            self.secret = store.load_settings().secret
            stored, own = store.settings.fingerprint, find_model(store)
        # Without its own model, a gallery can still do all that embeds nothing.
        self.embedder = embedder or Embedder(own)
        if not own and stored == self.embedder.manifest.fingerprint and not store.read_only:
            with suppress(StorageError), store.impatient(TIDY_WAIT), self.writing() as settings:
                if settings.fingerprint == stored:
                    settings.model_paths = model_paths(store, self.embedder.folder)
        with self.reading():  # erases what has expired
            pass

    def check_model(self, settings: Settings) -> None:
        fingerprint = self.embedder.manifest.fingerprint
        if settings.fingerprint != fingerprint:
            folder, stored = self.embedder.folder, settings.fingerprint
            model = folder.name if folder.parent == BUNDLED else shlex.quote(str(folder))
            found = find_model(self.store)
            if settings.model_paths and not found:
                raise PasserbyError(
                    f"{self.store.name} was made with the model in {settings.model_paths[0]}, "
                    "which is no longer there: give its new folder once as --model. If it is lost, "
                    f"run `passerby reindex {shlex.quote(self.store.name)} --model {model}`."
                )
            advice = "leave --model out" if found else "give that one as --model"
            raise PasserbyError(
                f"{self.store.name} holds another model's vectors ({stored[:12]}, "
                f"not {fingerprint[:12]}): {advice}, or embed its sources again "
                f"with `passerby reindex {shlex.quote(self.store.name)} --model {model}`."
            )

    @contextmanager
    def reading(self, tidy: bool = True) -> Iterator[Settings]:
        """One view. What has expired may still be in it, so readers apply `Settings.cutoff`."""
        with self._lock:
            with self.store.reading():
                settings = self.store.load_settings()
                if not (tidy and self._untidy(settings)):
                    yield settings
                    return
            self._tidy()
            with self.store.reading():
                yield self.store.load_settings()

    @contextmanager
    def writing(self, tidy: bool = True) -> Iterator[Settings]:
        """A transaction. What it erased has left the disk by the time that the block ends."""
        store = self.store
        with self._lock:
            with store.writing():
                before = copy(settings := store.load_settings())
                yield settings
                if tidy:
                    expire(store)
                if settings != before:
                    store.save_settings()
            if settings.unscrubbed or store.wasteful():
                store.scrub()
                with store.writing():
                    if (
                        store.load_settings().unscrubbed == settings.unscrubbed
                    ):  # else a newer one's
                        store.settings.unscrubbed = 0
                        store.save_settings()

    def copy(self, path: Path) -> None:
        with self._lock:
            self.store.copy(path)

    def note_search(self, matches: int) -> None:
        """A search never waits for a writer: its log row is kept for the next chance."""
        with self._lock:
            self._unlogged.append((time.time(), "search", matches))
            self.flush_log()

    def flush_log(self, wait: float = 0) -> None:
        with self._lock:
            if self._unlogged and not self.store.read_only:
                with suppress(StorageError):
                    with self.store.impatient(wait), self.store.logging():
                        self.store.log(self._unlogged)
                    self._unlogged = []

    def close(self) -> None:
        with self._lock:
            self.flush_log(LOG_WAIT_AT_CLOSE)
            if self._unlogged:
                state = "read-only" if self.store.read_only else "busy or full"
                log.warning(f"{self.store.name} is {state}: a search went unlogged.")
                self._unlogged = []
            self.store.close()

    def _untidy(self, settings: Settings) -> bool:
        cutoff = settings.cutoff
        due = settings.unscrubbed or (cutoff is not None and self.store.older_than(cutoff, 1))
        return bool(due) and not self.store.read_only

    def _tidy(self) -> None:
        """Erase what has expired, and finish an erasure that a crash cut short."""
        try:
            with self.store.impatient(TIDY_WAIT), self.writing():
                pass
        except StorageError as error:  # reads go on, and leave out what has expired
            log.warning(f"An erasure is still to be finished. {error}")
