"""The rules that hold in every store: one model, retention, erasure that completes, and the log."""

import shlex
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from passerby.core.errors import PasserbyError, StorageError
from passerby.core.files import StrPath
from passerby.core.manifest import BUNDLED, bundled_name
from passerby.core.progress import log
from passerby.gallery.records import Entry
from passerby.gallery.sqlite import SqliteStore
from passerby.gallery.store import FORMAT_VERSION, LogRow, Store
from passerby.runtime.embedder import Embedder

Settings = dict[str, Any]

# Seconds that a reader waits for a writer, to do its own small writes.
LOG_WAIT_AT_CLOSE = 5.0
TIDY_WAIT = 1.0


def _open_store(location: StrPath, create: bool) -> Store:
    if str(location).startswith(("postgresql://", "postgres://")):
        from passerby.gallery.postgres import PostgresStore

        return PostgresStore(str(location), create)
    if "://" in str(location):  # not echoed: it may hold a password
        raise PasserbyError("A gallery is a file's path, or a URL that starts with postgresql://.")
    if Path(location).is_dir():
        raise PasserbyError(
            f"{location} is a folder, not a gallery: name a file such as site.gallery."
        )
    return SqliteStore(Path(location), create)


class Transactions:
    """Every read and write of a gallery passes through here, one thread at a time."""

    def __init__(self, location: StrPath, embedder: Embedder, create: bool) -> None:
        self.embedder = embedder
        self.store = _open_store(location, create)
        self._lock = threading.RLock()
        self._unlogged: list[LogRow] = []
        try:
            self._prepare()
        except BaseException:
            self.store.close()
            raise

    def _prepare(self) -> None:
        store = self.store
        with store.reading():
            exists = store.exists()
        if not exists:
            with store.writing():
                if not store.exists():  # another process may have been first
                    store.create(self.embedder.dimensions)
                    store.set(format_version=FORMAT_VERSION, count=0, retention=None, unscrubbed=0)
                    self.adopt_model()
        with store.reading():
            version = store.settings()["format_version"]
        if version > FORMAT_VERSION:
            raise PasserbyError(
                f"{store.name} has format {version}, from a newer release: upgrade passerby."
            )
        self._tidy()

    def adopt_model(self) -> None:
        manifest = self.embedder.manifest
        self.store.set(fingerprint=manifest.fingerprint, dimensions=manifest.dimensions)

    def check_model(self, settings: Settings) -> None:
        fingerprint = self.embedder.manifest.fingerprint
        if settings["fingerprint"] != fingerprint:
            folder, stored = self.embedder.folder, settings["fingerprint"]
            model = folder.name if folder.parent == BUNDLED else shlex.quote(str(folder))
            name = bundled_name(stored)
            advice = f"use --model {name}" if name else "give that one as --model"
            raise PasserbyError(
                f"{self.store.name} holds another model's vectors ({stored[:12]}, "
                f"not {fingerprint[:12]}): {advice}, or embed its sources again "
                f"with `passerby reindex {shlex.quote(self.store.name)} --model {model}`."
            )

    @staticmethod
    def cutoff(settings: Settings) -> float | None:
        """Sightings before this time are past the retention period."""
        return time.time() - settings["retention"] if settings["retention"] else None

    @contextmanager
    def reading(self) -> Iterator[Settings]:
        with self._lock:
            self._tidy()
            with self.store.reading():
                yield self.store.settings()

    @contextmanager
    def writing(self) -> Iterator[Settings]:
        """A transaction. What it erased has left the disk by the time that the block ends."""
        with self._lock:
            with self.store.writing():
                yield self.store.settings()
                self._expire()
                unscrubbed = self.store.settings()["unscrubbed"]
            if unscrubbed:
                self.store.scrub()
                with self.store.writing():
                    if self.store.settings()["unscrubbed"] == unscrubbed:  # else a newer erasure's
                        self.store.set(unscrubbed=0)

    def insert(self, entries: Sequence[Entry]) -> list[int]:
        """Inside `writing`."""
        self.store.set(count=self.store.settings()["count"] + len(entries))
        return self.store.insert(entries) if entries else []

    def erase(self, ids: Sequence[int], action: str) -> int:
        """Inside `writing`."""
        erased = self.store.delete(ids) if ids else 0
        if erased:
            self.store.set(count=self.store.settings()["count"] - erased)
            self.store.drop_emptied_videos()
            self.note_erasure(action, erased)
        return erased

    def note_erasure(self, action: str, count: int) -> None:
        # The mark outlives a crash, so whoever opens the gallery next finishes the scrub.
        self.store.set(unscrubbed=time.time())
        self.store.log([(time.time(), action, count)])

    def note_search(self, matches: int) -> None:
        """A search never waits for a writer: its log row is kept for the next chance."""
        with self._lock:
            self._unlogged.append((time.time(), "search", matches))
            self.flush_log()

    def flush_log(self, wait: float = 0) -> None:
        with self._lock:
            if self._unlogged:
                with suppress(StorageError):
                    with self.store.impatient(wait), self.store.logging():
                        self.store.log(self._unlogged)
                    self._unlogged = []

    def close(self) -> None:
        with self._lock:
            self.flush_log(LOG_WAIT_AT_CLOSE)
            if self._unlogged:
                log.warning(f"{self.store.name} is busy or full: a search went unlogged.")
                self._unlogged = []
            self.store.close()

    def _expire(self) -> None:
        if (cutoff := self.cutoff(self.store.settings())) is not None:
            self.erase(self.store.older_than(cutoff), "expire")

    def _tidy(self) -> None:
        """Erase what has expired, and finish an erasure that a crash cut short."""
        with self.store.reading():
            settings = self.store.settings()
            cutoff = self.cutoff(settings)
            due = settings["unscrubbed"] or (cutoff is not None and self.store.older_than(cutoff))
        if due:
            try:
                with self.store.impatient(TIDY_WAIT), self.writing():
                    pass
            except StorageError as error:  # reads go on, and leave out what has expired
                log.warning(f"An erasure is still to be finished. {error}")
