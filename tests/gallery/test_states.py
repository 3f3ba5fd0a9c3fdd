"""Random histories of a gallery and its files, against a plain model of what should be there."""

import os
import shutil
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import footage
import psycopg
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run
from recordings import first_frames

from passerby import Gallery
from passerby.datasets.drawn import draw_crop

DAY = 86_400
WALKS = [(1, 1, 3, 10, 20), (2, 2, 6, 300, 280)]
HALF = 4  # frames in a recording that has not grown yet
NAMES = st.sampled_from(["a.png", "b.png", "c.ts", "d.ts"])


@dataclass
class Known:
    """One content, as the gallery should have it. Its people are named by their first frame."""

    frames: int
    start: float
    label: str | None = None
    stored: dict = field(default_factory=dict)  # person: id
    counted: dict = field(default_factory=dict)  # person: when retention counts from
    erased: set = field(default_factory=set)


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    """(suffix, number): the bytes before and after growing."""
    folder, made = tmp_path_factory.mktemp("contents"), {}
    footage.write_boxes(folder / "boxes.txt", WALKS)
    for number in range(3):
        draw_crop(number).save(folder / "crop.png")
        made[".png", number] = [(folder / "crop.png").read_bytes()] * 2
        walks = [(person + 2 * number, *walk) for person, *walk in WALKS]
        pictures = [footage.picture_at(frame, walks) for frame in range(1, 7)]
        video = footage.write_video(folder / "video.ts", pictures, "mpeg2video")
        made[".ts", number] = [first_frames(video, HALF), video.read_bytes()]
    return made, folder / "boxes.txt"


def test_random_histories(location, embedder, contents, monkeypatch):
    made, boxes = contents
    clock = [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])

    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = Path(tempfile.mkdtemp())
            self.location = self.folder / "site.gallery"
            if "://" in location:
                with psycopg.connect(location) as connection:
                    connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
                self.location = location
            self.gallery = Gallery(self.location, embedder)
            self.files, self.known, self.period, self.last_id = {}, {}, None, 0

        def teardown(self):
            checked = self.gallery.check()
            self.gallery.close()
            shutil.rmtree(self.folder)
            assert checked.faults == checked.mended == []

        @initialize()
        def begin(self):
            for name, number in (("a.png", 0), ("b.png", 1), ("c.ts", 0), ("d.ts", 1)):
                self.replace(name, number, grown=False)
            self.index("a.png", None, False)
            self.index("c.ts", None, False)

        @rule(name=NAMES, number=st.integers(0, 2), grown=st.booleans())
        def replace(self, name, number, grown):
            content = Path(name).suffix, number
            (self.folder / name).write_bytes(made[content][grown])
            self.files[name] = content, 6 if grown or name.endswith("png") else HALF
            self.touch(name)

        @rule(name=NAMES)
        def grow(self, name):
            self.replace(name, self.files[name][0][1], grown=True)

        @rule(name=NAMES)
        def touch(self, name):
            os.utime(self.folder / name, (clock[0] - DAY / 4,) * 2)

        @rule(names=st.sampled_from([("a.png", "b.png"), ("c.ts", "d.ts")]))
        def swap(self, names):
            first, second = (self.folder / name for name in names)
            first.rename(self.folder / "moving")
            second.rename(first)
            (self.folder / "moving").rename(second)
            self.files |= dict(zip(names, [self.files[n] for n in reversed(names)], strict=True))

        @rule(name=NAMES, label=st.sampled_from([None, "ann"]), restore=st.booleans())
        def index(self, name, label, restore):
            path, (content, frames) = self.folder / name, self.files[name]
            known = self.known.get(content)
            if known and known.stored and sum(c == content for c, _ in self.files.values()) > 1:
                label = None  # with another label, a copy would be a source of its own
            if name.endswith("png"):
                self.gallery.add(path, label=label, restore=restore)
            else:
                self.gallery.add_video(path, boxes, label=label, restore=restore)
            modified = path.stat().st_mtime
            if (known and frames < known.frames) or (not known and self.is_past(modified)):
                return
            known = self.known.setdefault(content, Known(frames, modified))
            if not known.stored:
                known.label, known.start = None, modified
            known.frames, known.label = frames, label or known.label
            if restore:
                known.erased, known.counted = set(), {p: known.counted[p] for p in known.stored}
            for person in sorted({1} if name.endswith("png") else {1, 2} - known.erased):
                counted = min(known.counted.get(person, known.start), known.start)
                if person not in (*known.stored, *known.erased):
                    known.counted[person] = counted
                    if not self.is_past(counted):
                        known.stored[person] = self.last_id = self.last_id + 1

        @rule(choice=st.integers(0, 9))
        def forget(self, choice):
            if stored := [(k, person) for k in self.known.values() for person in k.stored]:
                known, person = stored[choice % len(stored)]
                assert self.gallery.forget(known.stored.pop(person)) == 1
                known.erased.add(person)

        @rule(days=st.sampled_from([None, 1, 3]), passing=st.sampled_from([0, 2]))
        def retain(self, days, passing):
            self.gallery.retention, self.period = days and f"{days}d", days
            clock[0] += passing * DAY
            for known in self.known.values():
                known.stored = {
                    p: number
                    for p, number in known.stored.items()
                    if not self.is_past(known.counted[p])
                }

        @rule()
        def reindex(self):
            self.gallery.reindex()

        @rule()
        def reopen(self):
            self.gallery.close()
            self.gallery = Gallery(self.location, embedder, create=False)

        def is_past(self, moment):
            return self.period is not None and moment < clock[0] - self.period * DAY

        @invariant()
        def it_holds_what_it_should(self):
            expected = {
                number: (
                    known.label,
                    suffix == ".ts" and (person, known.frames if person == 2 else 3),
                )
                for (suffix, _), known in self.known.items()
                for person, number in known.stored.items()
            }
            found = self.gallery.search(vectors=[1] * embedder.dimensions, top=50)
            assert {
                s.id: (s.label, bool(s.track) and (s.track[0][0], s.track[-1][0])) for s in found
            } == expected
            assert (self.gallery.find(), len(self.gallery)) == (sorted(expected), len(expected))

    run(
        History,
        settings=settings(
            max_examples=int(os.environ.get("PASSERBY_HISTORIES", 12)),
            stateful_step_count=30,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
