"""Rows of text as a table for a paper. A name that a user gave stays plain text."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

Cells = Sequence[Sequence[str]]  # the header first

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
LATEX |= {sign: f"{{{sign}}}" for sign in "[]*"}  # after a row's \\, they would be its options


def comparison(results: Sequence[dict[str, Any]]) -> Cells:
    """A row for each model, with mAP and Rank-1 for each data set."""
    rows: dict[str, list[str]] = {}
    for result in results:
        figures = (f"{100 * result[key]:.1f}" for key in ("map", "rank1"))
        rows.setdefault(result["model"], []).extend(figures)
    names = [*dict.fromkeys(result["data"] for result in results)]
    header = [f"{_short(name, names)} {score}" for name in names for score in ("mAP", "Rank-1")]
    return [["model", *header], *([_short(name, [*rows]), *row] for name, row in rows.items())]


def _short(name: str, among: Sequence[str]) -> str:
    """Of an absolute path, the shortest end that tells it from the other names."""
    path = PurePath(name)
    others = [PurePath(other).parts for other in among if other != name]
    for count in range(1, len(path.parts) if path.is_absolute() else 0):
        if all(other[-count:] != path.parts[-count:] for other in others):
            return "/".join(path.parts[-count:])
    return name


def as_markdown(cells: Cells) -> str:
    header, *body = ([re.sub(r"[][\\`*_<>|&~$]", r"\\\g<0>", c) for c in row] for row in cells)
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def as_latex(cells: Cells) -> str:
    """It needs no package."""
    escapes = str.maketrans(LATEX)
    header, *body = (" & ".join(c.translate(escapes) for c in row) + r" \\" for row in cells)
    opening = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
    lines = opening, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"
    return "".join(f"{line}\n" for line in lines)
