"""A boxes file's text, as people and spreadsheets save it, to a table of numbers."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passerby.core.boxes import Array
from passerby.core.errors import PasserbyError
from passerby.core.files import read_rows

FIELDS = "frame, id, left, top, width, height"
MOT_COLUMNS = 10
MOST_COLUMNS = 32  # later ones are not read
MOST_WORDS = 2_000  # different ones kept for each column, which is more than any set of classes
NAMES = {
    "frame": "frame frameid frameindex frameidx framenumber framenum frameno",
    "id": "id trackid trackerid targetid objectid personid",
    "left": "left x x1 xmin xtl",
    "top": "top y y1 ymin ytl",
    "width": "width w",
    "height": "height h",
    "right": "right x2 xmax xbr",
    "bottom": "bottom y2 ymax ybr",
    "centre x": "cx xc xcenter xcentre centerx centrex",
    "centre y": "cy yc ycenter ycentre centery centrey",
    "confidence": "confidence conf score confidencescore notignored use valid active flag",
    "class": "class classid cls category categoryid objectcategory labelid",
    "class name": "classname categoryname label labelname name type",
    "other": "visibility visible occluded occlusion truncated truncation z note notes",
    "camera": "camera cameraid cam camid video videoid",
}
NUMBER = re.compile(r"-?\d+([.,])\d+")
THOUSANDS = re.compile(r"[1-9][.,]\d{3}")
ROLES = {name: role for role, names in NAMES.items() for name in names.split()}


@dataclass
class Table:
    name: str  # for messages
    numbers: Array  # NaN for a cell that is empty or holds a word
    places: NDArray[Any]  # each row's line
    unit: str = "line"
    header: list[str] = field(default_factory=list)
    # For each column that has words: those words, and the rows that hold each.
    words: dict[int, dict[str, list[int]]] = field(default_factory=dict)

    def where(self, row: int) -> str:
        return f"{self.name} {self.unit} {self.places[row]:.0f}"

    def column(self, index: int) -> Array:
        """A column that must have a number in every row."""
        values = self.numbers[:, index]
        for row in np.flatnonzero(~(np.abs(values) < 1e9))[:1]:
            texts = [text for text, rows in self.words.get(index, {}).items() if row in rows]
            problem = f"'{texts[0][:30]}' must be a number" if texts else "a number is needed"
            raise PasserbyError(f"{self.where(row)}, column {index + 1}: {problem}.")
        return values


def role(title: str) -> str | None:
    """What a column with this title holds."""
    title = re.sub(r"\(.*\)|\[.*\]|[\W_]", "", title.lower())
    return ROLES.get(re.sub("^(bbox|bb|box)", "", title))


def from_array(array: NDArray[Any]) -> Table:
    if array.ndim != 2 or array.shape[1] < 6 or array.dtype.kind not in "iuf":
        raise PasserbyError(
            f"The array of boxes has shape {array.shape} and type {array.dtype}: "
            f"give rows of numbers, with {FIELDS}."
        )
    return Table("The array of boxes", array.astype(np.float64), np.arange(len(array)), "row")


def from_file(path: Path) -> Table:
    table = Table(str(path), np.empty((0, 6)), np.empty(0))
    with read_rows(path, errors="replace") as lines:
        rows = _rows(path, lines)
        for first in rows:
            cells = first[1]
            numeric = sum(not math.isnan(_number(cell)) for cell in cells)
            if numeric >= 4 or numeric == len(cells) > 1:
                break
            if sum(role(cell) is not None for cell in cells) > 1 and len(cells) >= 5:
                table.header = cells[:MOST_COLUMNS]  # a title may hold one such word by chance
        else:
            return table
        width = max(len(table.header), MOT_COLUMNS + 1)
        values = _values(table, chain([first], rows), width)
        read: NDArray[Any] = np.fromiter(values, np.dtype((np.float64, 1 + width)))
    filled = np.flatnonzero(~np.isnan(read).all(axis=0))[-1]
    used = max(filled, max(table.words, default=0) + 1, len(table.header), 6)
    table.places, table.numbers = read[:, 0], read[:, 1 : 1 + used]
    return table


def _values(
    table: Table, rows: Iterator[tuple[int, list[str]]], width: int
) -> Iterator[list[float]]:
    # A header comes again where files were joined.
    boxes = (row for row in rows if row[1] != table.header and not row[1][0].startswith("#"))
    for row, (line, cells) in enumerate(boxes):
        if len(cells) < (5 if table.header else 6):
            raise PasserbyError(
                f"{table.name} line {line} has {len(cells)} values, and needs {FIELDS}."
            )
        numbers = [_number(cell) for cell in cells[:width]]
        for column, number in enumerate(numbers):
            if math.isnan(number) and cells[column]:
                words = table.words.setdefault(column, {})
                word = cells[column] if cells[column] in words or len(words) < MOST_WORDS else "…"
                words.setdefault(word, []).append(row)
        yield [line, *numbers, *[math.nan] * (width - len(numbers))]


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _rows(path: Path, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells, with points as decimal marks."""
    decimal_marks: set[str] = set()
    doubts: dict[str, str] = {}
    for number, line in enumerate(map(str.rstrip, lines), start=1):
        mark = ";" if ";" in line else "\t" if "\t" in line and ",\t" not in line else ","
        cells = _cells(line, mark)
        if mark != "," or '"' in line:  # from a spreadsheet, which may group thousands
            for match in filter(None, map(NUMBER.fullmatch, cells)):
                if THOUSANDS.fullmatch(match[0]) and match[1] + mark != ".,":
                    doubts.setdefault(match[1], f"{path} line {number} has '{match[0]}'")
                else:
                    decimal_marks.add(match[1])
            cells = [cell.replace(",", ".") for cell in cells]
        if cells:
            yield number, cells
    for mark in doubts.keys() - decimal_marks:
        raise PasserbyError(
            f"{doubts[mark]}, which may be thousands or a fraction: "
            "save the numbers without thousands separators, and with fewer decimals."
        )


def _cells(line: str, mark: str) -> list[str]:
    if mark not in line:
        cells = line.split()
    elif '"' in line:
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=mark))
    else:
        cells = line.split(mark)
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip(' \t"') for cell in cells]
