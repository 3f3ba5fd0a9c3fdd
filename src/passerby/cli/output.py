"""Printing results and notes. File names and labels never reach the terminal as control codes."""

import csv
import io
import json
import logging
import sys
from collections.abc import Sequence
from typing import Any, TextIO


def write_utf8() -> None:
    """On Windows, redirected output would be in the local code page, which lacks most letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def printable(text: object) -> str:
    if (plain := str(text)).isprintable():
        return plain
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in plain)


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(*map(printable, record.getMessage().split("\n")), sep="\n", file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_csv(rows: list[dict[str, Any]], header_if_empty: list[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(rows[0] if rows else header_if_empty)
    writer.writerows(map(_as_cell, row.values()) for row in rows)


def _as_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, list | tuple):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def print_table(rows: Sequence[Sequence[object]], file: TextIO | None = None) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), file=file)


def print_scores(scores: dict[str, dict[str, Any]]) -> None:
    shares = {
        "mAP": "map",
        "Rank-1": "rank1",
        "Rank-5": "rank5",
        "Rank-10": "rank10",
        "mINP": "minp",
    }
    rows = [
        [
            name,
            *(f"{100 * row[key]:.1f}" for key in shares.values()),
            row["queries"],
            row["skipped"],
        ]
        for name, row in scores.items()
    ]
    print_table([["data", *shares, "queries", "skipped"], *rows])
