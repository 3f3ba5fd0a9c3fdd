"""A run's losses and learning rate against the step."""

from pathlib import Path

from matplotlib.figure import Figure

from passerby.visualisation.saving import save_figure

NOT_LOSSES = {"step", "epoch", "progress", "seconds", "lr", "clusters", "outliers", "radius"}


def save_curves(rows: list[dict[str, float]], title: str, path: Path) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    losses, rate = figure.subplots(1, 2)
    steps = [row["step"] for row in rows]
    for name in (name for name in rows[0] if name not in NOT_LOSSES):
        losses.plot(steps, [row[name] for row in rows], label="total" if name == "loss" else name)
    losses.set(xlabel="step", ylabel="loss", ylim=(0, None))
    losses.legend()
    rate.plot(steps, [row["lr"] for row in rows])
    rate.set(xlabel="step", ylabel="learning rate", ylim=(0, None))
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path)
