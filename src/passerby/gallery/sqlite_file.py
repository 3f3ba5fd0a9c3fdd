"""Connecting to a SQLite gallery's file: new or old, writable or not, and on a full disk."""

import os
import sqlite3
import time
from pathlib import Path

from passerby.core.errors import PasserbyError, StorageError

OLDEST_SQLITE = (3, 33)  # for sqlite_schema, and for checking one table
APPLICATION_ID = int.from_bytes(b"PsBy")
WAIT_SECONDS = 60


def check_version() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise PasserbyError(
            f"A gallery file needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, and this "
            f"Python has {sqlite3.sqlite_version}: use a newer Python or system."
        )


def is_writable(path: Path) -> bool:
    """SQLite keeps its journal beside the file, so the folder counts too."""
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def connect(path: Path) -> sqlite3.Connection:
    try:
        return open_uri(path.as_uri())
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
            raise
        return open_uri(path.as_uri(), "EXCLUSIVE")  # needs no -shm file, so works on a full disk


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Creates no file. Only with a writer's -shm file is this view kept current: see `state`."""
    uri = f"{path.as_uri()}?mode=ro"
    if not _beside(path, "wal").exists():
        return open_uri(f"{uri}&immutable=1")
    if _beside(path, "shm").exists():
        return open_uri(uri)
    return open_uri(f"{uri}&vfs={'win32' if os.name == 'nt' else 'unix'}-none", "EXCLUSIVE")


def state(path: Path) -> object:
    """When this changes, a read-only connection must be made again."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, _beside(path, "shm").exists()


def open_uri(uri: str, locking: str = "NORMAL") -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    try:
        connection.executescript(
            f"""PRAGMA locking_mode = {locking}; PRAGMA trusted_schema = OFF;
            PRAGMA secure_delete = ON; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;
            PRAGMA page_size = 16384"""
        )
    except BaseException:
        connection.close()
        raise
    return connection


def holds_gallery(connection: sqlite3.Connection, name: str) -> bool:
    application, tables, journal = connection.execute(
        "SELECT application_id, (SELECT count(*) FROM sqlite_schema), journal_mode "
        "FROM pragma_application_id, pragma_journal_mode"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise PasserbyError(f"{name} is another program's database: check the path.")
    if not tables and journal == "wal":  # a new gallery has its tables before it has a journal
        raise lost_journal(name)
    return bool(tables)


def lost_journal(name: str) -> StorageError:
    return StorageError(
        f"{name} has no tables, as when a gallery in use is copied without its -wal file: "
        "copy that too, or use `passerby copy` on the original."
    )


def use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for this lock, and two processes may create one gallery at once."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}-{suffix}")
