"""Options that several commands share."""

import re
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter, validators

from passerby.core.errors import PasserbyError

ID_OPTIONS = ("--sighting", "--confirm", "--reject", "--clear")

Model = Annotated[
    str, Parameter(help="A model folder, or a bundled model: 'default', 'market' or 'accurate'.")
]
GalleryModel = Annotated[
    str | None,
    Parameter(help="A model folder or a bundled model. A gallery's own, or else 'default'."),
]
Json = Annotated[bool, Parameter(help="Print the result as JSON.")]
Overwrite = Annotated[
    bool, Parameter(help="Replace a file of yours that is in the way. An input is never replaced.")
]
Flip = Annotated[bool, Parameter(help="Average each vector with its mirror image's.")]
Validate = Annotated[
    bool,
    Parameter(help="For tuning: score on people held out of the training set, not the test set."),
]
Holdout = Annotated[
    float, Parameter(help="For data without a test split: the share of people to test on.")
]
GalleryName = Annotated[str, Parameter(help="A gallery file, or a postgresql:// URL.")]
Cameras = Annotated[
    list[str] | None,
    Parameter(help="Only this camera's sightings. Repeat for more.", json_list=False),
]
Since = Annotated[
    str | None, Parameter(help="Only sightings from this time: '2027-01-31 14:30', or 2h (ago).")
]
Until = Annotated[str | None, Parameter(help="Only sightings up to this time, or this day's end.")]
Rerank = Annotated[bool, Parameter(help="Re-rank by k-reciprocal neighbours.")]
Expand = Annotated[
    int,
    Parameter(
        help="Query expansion: average each vector with this many neighbours.",
        validator=validators.Number(gte=0, lte=100),
    ),
]
Assignments = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set",
        help="Change one setting, as KEY=VALUE. Repeat for more.",
        json_list=False,
        show_default=False,
    ),
]
DetectorName = Annotated[
    str | None,
    Parameter(help="A trained detector's folder, or a transformers model by name or folder."),
]
FrameNumber = Annotated[int | None, Parameter(help="The frame of a video, from 1.")]


def spread_ids(words: Sequence[str]) -> list[str]:
    """Read `--sighting 3 5` as `--sighting 3 --sighting 5`.

    The parser's own way would also take a gallery's or a picture's name that follows the ids.
    """
    spread: list[str] = []
    for word in words:
        if spread[1:] and spread[-2] in ID_OPTIONS and re.fullmatch(r"[1-9][0-9]*", word):
            spread.append(spread[-2])
        spread.append(word)
    return spread


def check_one_format(csv: bool, json: bool) -> None:
    if csv and json:
        raise PasserbyError("Choose one of --csv and --json.")
