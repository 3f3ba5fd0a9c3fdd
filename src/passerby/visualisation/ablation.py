"""A table's rows as a plot: our mAP beside the paper's."""

from pathlib import Path
from textwrap import fill
from typing import Any

from matplotlib.figure import Figure

from passerby.visualisation.saving import save_figure


def save_comparison(result: dict[str, Any], path: Path) -> None:
    rows = result["rows"]
    figure = Figure((8, 1.9 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots()
    ours = [100 * row["map"] for row in rows]
    spread = [100 * (row["map_sd"] or 0) for row in rows]
    axes.errorbar(
        ours, range(len(rows)), xerr=spread, fmt="o", label=fill(f"ours: {result['method']}", 90)
    )
    if papers := {
        place: 100 * row["paper"]["map"] for place, row in enumerate(rows) if row["paper"]
    }:
        axes.plot([*papers.values()], [*papers], "D", label="the paper's: full size, Market-1501")
    axes.set_yticks(range(len(rows)), [row["row"] for row in rows])
    axes.set(xlabel="mAP", title=result["title"], ylim=(len(rows) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    for text in figure.legend(loc="outside lower center").get_texts():
        text.set_parse_math(False)  # a data set's name may hold a dollar sign
    save_figure(figure, path)
