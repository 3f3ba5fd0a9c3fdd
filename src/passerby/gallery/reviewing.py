"""The part of `Gallery` that keeps people."""

from passerby.core.errors import PasserbyError
from passerby.gallery import marking
from passerby.gallery.arguments import Ids, as_ids
from passerby.gallery.matching import stored_entries
from passerby.gallery.reader import GalleryReader
from passerby.gallery.records import Person


class GalleryReviewer(GalleryReader):
    def people(self) -> list[Person]:
        """List the saved people.

        Returns:
            Each person's name and marks, in the order in which they were saved.

        Example:
            >>> [person.name for person in gallery.people()]
        """
        with self.transactions.reading():
            return [marking.as_person(marks) for marks in marking.current(self._store)]

    def person(self, name: str) -> Person:
        """Read a saved person.

        Args:
            name: Their name, in any case.

        Returns:
            Their name and marks.

        Example:
            >>> gallery.get(gallery.person("Red coat").confirmed)
        """
        with self.transactions.reading():
            return marking.as_person(marking.named(self._store, name))

    def add_person(self, name: str | None = None, confirm: Ids = (), reject: Ids = ()) -> Person:
        """Save a new person. They are kept for as long as they have a mark.

        Args:
            name: A name that nobody else has. The default is like "Person 3".
            confirm: Ids of sightings that show them.
            reject: Ids of sightings that show someone else.

        Returns:
            The person.

        Example:
            >>> gallery.add_person("Red coat", confirm=[7, 12])
        """
        confirmed, rejected, store = as_ids(confirm), as_ids(reject), self._store
        if not confirmed and not rejected:
            raise PasserbyError("A person needs a sighting: confirm or reject at least one.")
        with self.transactions.writing():
            stored_entries(store, confirmed + rejected)
            marks = marking.new(store, name)
            return marking.as_person(marking.mark(store, marks, confirmed, rejected, []))

    def mark(self, name: str, confirm: Ids = (), reject: Ids = (), clear: Ids = ()) -> Person:
        """Change a person's marks. One who is left with none is removed.

        Args:
            name: Their name.
            confirm: Ids of sightings that show them.
            reject: Ids of sightings that show someone else.
            clear: Ids whose marks to take back.

        Returns:
            The person as they are now.

        Example:
            >>> gallery.mark("Red coat", confirm=15, reject=[3, 4])
        """
        confirmed, rejected, store = as_ids(confirm), as_ids(reject), self._store
        with self.transactions.writing():
            marks = marking.named(store, name)
            stored_entries(store, confirmed + rejected)
            return marking.as_person(marking.mark(store, marks, confirmed, rejected, as_ids(clear)))

    def rename_person(self, name: str, to: str) -> Person:
        """Give a person another name, and erase the old one.

        Args:
            name: Their name.
            to: A name that nobody else has.

        Returns:
            The person as they are now.

        Example:
            >>> gallery.rename_person("Person 1", "Red coat")
        """
        with self.transactions.writing():
            return marking.as_person(
                marking.rename(self._store, marking.named(self._store, name), to)
            )

    def remove_person(self, name: str) -> None:
        """Erase a person's name and marks. Their sightings stay: `forget` erases those too.

        Args:
            name: Their name.

        Example:
            >>> gallery.remove_person("Red coat")
        """
        with self.transactions.writing():
            marking.remove(self._store, [marking.named(self._store, name).id])
