"""A CSV table of path, person and optional camera and split, as a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from passerby.core.errors import PasserbyError
from passerby.core.files import read_rows
from passerby.datasets.records import Crop

COLUMNS = {
    "path": ("path", "file", "filename", "filepath", "image", "imagepath"),
    "person": ("person", "personid", "pid", "identity", "label", "id"),
    "camera": ("camera", "cameraid", "cam", "camid"),
    "split": ("split",),
}
SPLITS = ("train", "query", "gallery", "test")
# What spreadsheets, databases and data frames write in a cell that has no value.
NO_VALUE = re.compile(
    r"#(N/A|[A-Z/0]+[!?])|N/?A|n/a|NaN|nan|<NA>|NULL|null|None|-?(inf|Inf(inity)?)"
)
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
        split = row.get("split", "").lower()
        if split and split not in SPLITS:
            raise PasserbyError(f"{where}: split '{split}' must be one of {', '.join(SPLITS)}.")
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
        start, delimiter, columns, width = _find_header(table, lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            cells = [cell.strip() for cell in cells] + [""] * width
            number = start + reader.line_num
            if any(cells[width:]):
                raise PasserbyError(
                    f"{table} line {number} has more cells than the header: "
                    f"put quotes round a value that contains '{delimiter}'."
                )
            if any(cells) and _columns(cells) != columns:
                yield number, {name: cells[index] for name, index in columns.items()}
    except (UnicodeDecodeError, csv.Error) as error:
        raise PasserbyError(f"{table} is not UTF-8 CSV: save it as 'CSV UTF-8'.") from error


def _find_header(table: Path, lines: Iterator[str]) -> tuple[int, str, dict[str, int], int]:
    for number, line in enumerate(islice(lines, HEADER_WITHIN), start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = _columns(cells)
            if "path" in columns and "person" in columns:
                return number, delimiter, columns, len(cells)
    raise PasserbyError(
        f"{table} has no header: its first row must name the columns path and person "
        "(and may name camera and split)."
    )


def _columns(cells: list[str]) -> dict[str, int]:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    return {
        column: names.index(present[0])
        for column, aliases in COLUMNS.items()
        if (present := [alias for alias in aliases if alias in names])
    }
