"""The README and the tutorial work as they are written."""

import shutil
from pathlib import Path

import av
import httpx
import pytest

from passerby import Gallery
from scripts.pages import ROOT, TUTORIAL, follow

PINK_TOP = [3, 5]  # the sightings that the tutorial names


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return tmp_path_factory.mktemp("reader") / "passerby-demo"


@pytest.fixture
def run(cli, demo, tmp_path, monkeypatch):
    """Both pages begin with the same slow command, so the second gets a copy of its files."""

    def command(*words):
        if words != ("demo",):
            return cli(*words)
        if demo.exists():
            shutil.copytree(demo, demo.name)
        else:
            cli(*words)
            shutil.copytree(demo.name, demo)
        return ""

    monkeypatch.chdir(tmp_path)
    return command


def visit(address):
    url, token = address.split("#token=")
    assert url.startswith("http://127.0.0.1:")
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        assert "Who are you looking for?" in client.get("").text
        assert client.get("api/gallery").status_code == 401
        answer = client.get("api/gallery", headers={"Authorization": f"Bearer {token}"})
    assert answer.json()["sightings"] == 6
    Path("served").touch()


def best_two(printed):
    """The sighting in each of the first two rows of the search's table."""
    [table] = (text.splitlines() for text in printed if "likeness" in text)
    return sorted(int(row[table[1].index("sighting") :].split()[0]) for row in table[2:4])


def test_the_readme(run):
    assert best_two(follow(ROOT / "README.md", run, visit)) == PINK_TOP
    assert Path("served").exists()


@pytest.mark.fast  # so that the quick tests go through the whole product once
def test_the_tutorial(run):
    assert best_two(follow(TUTORIAL, run, visit)) == PINK_TOP
    assert Path("served").exists()
    for name in ("report.html", "from-python.html"):
        report = Path(name).read_text("utf-8")
        assert report.count("Confirmed by the reviewer") == 2
        assert "door_2027" in report and "hall_2027" in report
    with av.open("hall.mp4") as clip:
        assert clip.streams.video[0].frames > 20
    with Gallery("site.gallery") as gallery:
        assert gallery.find() == [1, 2, 4, 6]
