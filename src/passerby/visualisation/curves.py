"""A run's losses, learning rate and held-out scores against the step."""

from itertools import dropwhile
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from passerby.visualisation.saving import save_figure

SCORES = {"map": "mAP", "rank1": "Rank-1"}


def save_curves(rows: list[dict[str, float]], title: str, path: Path) -> None:
    """Each row has its losses last, beginning with their total, 'loss'."""
    scored = any("map" in row for row in rows)
    figure = Figure((13 if scored else 9, 3.4), layout="constrained")
    losses, rate, *scores = figure.subplots(1, 2 + scored)

    def plot(axes: Axes, name: str, label: str, scale: float = 1, marker: str = "") -> None:
        having = [row for row in rows if name in row]
        values = [scale * row[name] for row in having]
        axes.plot([row["step"] for row in having], values, label=label, marker=marker)

    for name in dict.fromkeys(k for row in rows for k in dropwhile("loss".__ne__, row)):
        plot(losses, name, "total" if name == "loss" else name)
    losses.set(xlabel="step", ylabel="loss")
    losses.axhline(0, color="grey", linewidth=0.5)
    if rows:
        losses.legend()
    plot(rate, "lr", "")
    rate.set(xlabel="step", ylabel="learning rate", ylim=(0, None))
    for axes in scores:
        for name, label in SCORES.items():
            plot(axes, name, label, 100, "o")
        axes.set(xlabel="step", ylabel="per cent, on held-out people")
        axes.legend()
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path)
