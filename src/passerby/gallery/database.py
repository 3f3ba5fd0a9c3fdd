"""What each database provides for `Store`: transactions, storage and a search index."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from passerby.gallery.records import Scope
from passerby.gallery.stored import Entry, Settings
from passerby.retrieval.similarity import Floats, Indices

Row = tuple[Any, ...]


class Database(ABC):
    name: str  # safe to print: no password
    read_only = False
    settings: Settings  # as of the open transaction, once `load_settings` has run
    FORMAT1_TABLES: tuple[str, ...]  # those that hold the old sightings' columns

    @abstractmethod
    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """One consistent view, which does not wait for a writer."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """One durable transaction. Writers take turns."""

    @abstractmethod
    def logging(self) -> AbstractContextManager[None]:
        """A transaction for log rows. It is not flushed: that would take longer than a search."""

    @abstractmethod
    def impatient(self, wait: float) -> AbstractContextManager[None]:
        """Inside, a write fails once it has waited this many seconds for another writer."""

    @abstractmethod
    def upgrading(self) -> AbstractContextManager[None]:
        """The one transaction in which format 1 becomes format 2."""

    @abstractmethod
    def last_format1_id(self) -> int: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def scrub(self) -> None:
        """Clear what erased records left behind. Runs outside any transaction."""

    @abstractmethod
    def select(self, scope: Scope, sources: Collection[int] | None = None) -> list[int]:
        """The ids in this scope, in order."""

    @abstractmethod
    def by_time(self, scope: Scope) -> list[int]:
        """The ids in this scope, earliest first."""

    @abstractmethod
    def cameras(self, cutoff: float | None) -> dict[str | None, int]: ...

    @abstractmethod
    def ids_by_camera(self, cutoff: float | None) -> list[Indices]:
        """Each camera's ids, in order."""

    @abstractmethod
    def cameras_of(self, ids: Sequence[int]) -> list[str | None]:
        """Of sightings that exist, without reading their records."""

    @abstractmethod
    def nearest(self, vector: Floats, scope: Scope, count: int) -> list[int]:
        """The `count` with the highest products with the vector, but for rounding."""

    @abstractmethod
    def refile(self, entries: Mapping[int, Entry]) -> None:
        """Derive again what these sightings are found by, as after a change to their source."""

    @abstractmethod
    def rebuilding(self) -> AbstractContextManager[None]:
        """Empty the search index, for `settings.dimensions`. Put or refile everything inside."""

    @abstractmethod
    def is_filed(self, entries: Mapping[int, Entry]) -> bool:
        """Whether what is derived from these sightings agrees with them."""

    @abstractmethod
    def structural_faults(self) -> list[str]: ...

    @abstractmethod
    def copy(self, path: Path) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _create_tables(self) -> None: ...

    @abstractmethod
    def _joined(self, table: str) -> str:
        """A FROM clause with the table's records."""

    @abstractmethod
    def _put_sightings(self, entries: Mapping[int, Entry]) -> None: ...

    @abstractmethod
    def _put_bodies(self, table: str, bodies: Mapping[int, bytes]) -> None: ...

    @abstractmethod
    def _delete(self, table: str, ids: Sequence[int]) -> int:
        """Remove those that exist, and return how many did."""

    @abstractmethod
    def _many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def _confirm_absent(self, ids: Collection[int]) -> None:
        """Raise `Damage` if any of these sightings, whose rows were not found, should be there."""

    def wasteful(self) -> bool:
        """Whether `scrub` would free much space."""
        return False
