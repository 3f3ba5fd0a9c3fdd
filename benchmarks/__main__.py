"""python -m benchmarks NAME ...: our figures beside the peers', from one run."""

from cyclopts import App

app = App(name="python -m benchmarks", help=__doc__)
NAMES = """peers training embedding exports scoring gallery damage thresholds sites adapting
detector tracking video web commands modules"""
for name in NAMES.split():
    app.command(f"benchmarks.{name}:main", name=name)

if __name__ == "__main__":
    app()
