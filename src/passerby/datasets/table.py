"""A CSV table of path, person and optional camera and split, as a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from passerby.core.errors import PasserbyError
from passerby.core.files import read_rows
from passerby.datasets.names import split_of
from passerby.datasets.records import Crop

_NUMBER = "(id|name|no|nr|num|number|index|idx)?"
# Headers in lower case and without punctuation. Of several in one table, the earlier here counts.
COLUMNS = {
    "path": (
        "path",
        "file(name|path)?",
        "(image|img|im|picture|pic|photo|crop)s?(file)?(path|name)?",
        "(rel|relative|full|f)path|fname",
    ),
    "person": (
        f"person{_NUMBER}",
        "pids?",
        f"(identity|subject|individual|pedestrian|global|vehicle){_NUMBER}",
        "labels?",
        "id",
        f"class{_NUMBER}|name",
    ),
    "camera": (f"camera{_NUMBER}s?", f"cam{_NUMBER}s?|cid", f"channel{_NUMBER}"),
    "split": ("split", "subset|partition"),
}
SPLITS = ("train", "query", "gallery", "test", "val")
# What spreadsheets, databases and data frames write in a cell that has no value.
NO_VALUE = re.compile(
    r"#(N/A|[A-Z/0]+[!?])|N/?A|n/a|NaN|nan|<NA>|NULL|null|None|-?(inf|Inf(inity)?)"
)
ROUNDED = re.compile(r"\d([.,]\d+)?[Ee]\+\d+")  # as a spreadsheet shortens a long id
HEADER_WITHIN = 20  # lines: a title and notes may stand above the header


def read_table(table: Path) -> dict[str, list[Crop]]:
    """Crops by split. Without a split column they are all under ''."""
    splits: dict[str, list[Crop]] = {}
    seen: dict[tuple[Path, bool], tuple[int, Crop, str]] = {}
    for number, row in _rows(table):
        where = f"{table} line {number}"
        for column, value in row.items():
            if not value:
                raise PasserbyError(f"{where} has no {column}: fill it in or delete the row.")
            if NO_VALUE.fullmatch(value):
                raise PasserbyError(
                    f"{where} has {value}, which marks a missing {column}: "
                    "fill it in or delete the row."
                )
            if ROUNDED.fullmatch(value):
                raise PasserbyError(
                    f"{where} has {value} as a {column}, which may have lost digits: "
                    "format that column as text and save it again."
                )
        split = split_of(row["split"]) if "split" in row else ""
        if split is None or split not in ("", *SPLITS):
            raise PasserbyError(
                f"{where}: split '{row['split']}' must be one of {', '.join(SPLITS)}."
            )
        path = table.parent / row["path"].replace("\\", "/")
        if not path.is_file():
            raise PasserbyError(
                f"{where}: {path} does not exist (relative paths start at the table's folder)."
            )
        camera = _label(row["camera"]) if "camera" in row else None
        crop = Crop(path, _label(row["person"]), camera)
        # A file may be both a query and in the gallery, but it has one person.
        first, *earlier = seen.setdefault((path, split == "query"), (number, crop, split))
        if earlier != [crop, split]:
            raise PasserbyError(f"{where} contradicts line {first} about {path.name}: keep one.")
        if first == number:
            splits.setdefault(split, []).append(crop)
    if not splits:
        raise PasserbyError(f"{table} has a header and no rows.")
    _check_spelling(table, [crop for crops in splits.values() for crop in crops])
    return splits


def _label(text: str) -> str:
    """Spreadsheets and data frames write the id 7 as 7.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def _check_spelling(table: Path, crops: list[Crop]) -> None:
    for column in ("person", "camera"):
        spellings: dict[str, str] = {}
        for label in dict.fromkeys(getattr(crop, column) or "" for crop in crops):
            other = spellings.setdefault(normalize("NFKC", label).casefold().lstrip("0"), label)
            if other != label:
                raise PasserbyError(
                    f"{table} has both '{other}' and '{label}' as a {column}: "
                    "spell them alike if they are one, and further apart if they are two."
                )


def _rows(table: Path) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        lines = read_rows(table)
        start, delimiter, header = _find_header(table, lines)
        columns, width = _columns(header), len(header)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            cells = [cell.strip() for cell in cells] + [""] * width
            number = start + reader.line_num
            if any(cells[width:]):
                raise PasserbyError(
                    f"{table} line {number} has more cells than the header: "
                    f"put quotes round a value that contains '{delimiter}'."
                )
            if any(cells) and not _repeats(header, cells):
                yield number, {name: cells[index] for name, index in columns.items()}
    except (UnicodeDecodeError, csv.Error) as error:
        raise PasserbyError(f"{table} is not UTF-8 CSV: save it as 'CSV UTF-8'.") from error


def _find_header(table: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, HEADER_WITHIN), start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = _columns(cells)
            if "path" in columns and "person" in columns:
                return number, delimiter, cells
    raise PasserbyError(
        f"{table} has no header: its first row must name the columns path and person "
        "(and may name camera and split)."
    )


def _repeats(header: list[str], cells: list[str]) -> bool:
    """As where two tables were joined end to end."""
    return all(_plain(cell) == _plain(name) for cell, name in zip(cells, header, strict=False))


def _plain(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _columns(cells: list[str]) -> dict[str, int]:
    names = [*map(_plain, cells)]
    return {
        column: present[0]
        for column, patterns in COLUMNS.items()
        if (
            present := [
                i for p in patterns for i, name in enumerate(names) if re.fullmatch(p, name)
            ]
        )
    }
