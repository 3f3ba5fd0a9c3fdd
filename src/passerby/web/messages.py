"""What the API takes and answers. The OpenAPI description is made from these."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta

from passerby.gallery import records
from passerby.gallery.records import Box, Person
from passerby.visualisation.lanes import Timeline

Ids = Annotated[list[int], Meta(max_length=1000, description="Ids of sightings.")]
Name = Annotated[str, Meta(description="A saved person's name.")]
Time = Annotated[str, Meta(description="ISO 8601, a day, or a length of time ago, such as 2h.")]
Cameras = Annotated[list[str], Meta(max_length=1000, description="Only these. Empty means all.")]
Top = Annotated[int, Meta(ge=1, le=200)]


class Message(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Picture(Message):
    """A picture's file, in base64."""

    data: bytes


class Upload(Picture):
    """A picture's file in base64, and the person's left, top, width and height in it."""

    box: Box | None = None


class Who(Message):
    """One person. All that is given counts together."""

    images: Annotated[list[Upload], Meta(max_length=16)] = []
    sightings: Ids = []
    reject: Ids = []
    name: Name | None = None


class Search(Who):
    """Who to search for, and where."""

    cameras: Cameras = []
    since: Time | None = None
    until: Time | None = None
    top: Top = 20


class Browse(Message):
    cameras: Cameras = []
    since: Time | None = None
    until: Time | None = None
    skip: Annotated[int, Meta(ge=0)] = 0
    top: Top = 20


class Forget(Message):
    """These sightings, or those confirmed for this person. With both, those that are both."""

    sightings: Ids | None = None
    name: Name | None = None


class NewPerson(Message):
    """Without a name, they get one like "Person 3"."""

    name: str | None = None
    confirm: Ids = []
    reject: Ids = []


class Named(Message):
    name: Name


class Marks(Named):
    """`clear` takes marks back. A person who is left with none is removed."""

    confirm: Ids = []
    reject: Ids = []
    clear: Ids = []


class Rename(Named):
    to: str


class Report(Message):
    name: Name | None = None
    sightings: Ids = []
    suggested: bool = False
    blur: bool = True


class Clip(Message):
    blur: bool = True


def _answer(name: str, record: type, **more: Any) -> Any:
    """The fields of a record's `as_dict`, with its thumbnail and these."""
    fields = [
        (f.name, f.type) for f in dataclasses.fields(record) if f.repr or f.name == "thumbnail"
    ]
    return msgspec.defstruct(name, [*fields, *more.items()], bases=(Message,))


if TYPE_CHECKING:
    Sighting = dict[str, Any]
    Suggestion = dict[str, Any]
    Match = dict[str, Any]
else:
    Sighting = _answer("Sighting", records.Sighting)
    Suggestion = _answer("Suggestion", records.Match)
    Match = _answer(
        "Match",
        records.Match,
        person=Annotated[int | None, Meta(description="Its linked group among these matches.")],
    )


class Camera(Message):
    camera: str | None
    sightings: int


class Summary(Message):
    id: Annotated[str, Meta(description="For the Passerby-Gallery header.")]
    sightings: int
    cameras: list[Camera]
    read_only: bool


class Matches(Message):
    matches: list[Match]


class Sightings(Message):
    total: int
    sightings: list[Sighting]


class Visits(Message):
    """Each list is in order of time. Ids that have been erased are left out."""

    confirmed: list[Sighting]
    suggested: list[Suggestion]
    rejected: list[Sighting]
    timeline: Timeline | None


class Found(Message):
    """A picture that is not a scene is a crop of one person, and has no boxes."""

    scene: bool
    boxes: list[Box]


class People(Message):
    people: list[Person]


class Erased(Message):
    erased: int


class Error(Message):
    error: str
