"""python -m benchmarks NAME ...: our figures beside the peers', from one run."""

from cyclopts import App

app = App(name="python -m benchmarks", help=__doc__)
for name in ("scoring", "embedding", "gallery", "thresholds", "video", "web"):
    app.command(f"benchmarks.{name}:main", name=name)
app.command("benchmarks.scoring:check", name="agreement")

if __name__ == "__main__":
    app()
