import io
import shutil
import subprocess
import sys
import threading
import time
import tracemalloc
from types import SimpleNamespace

import footage
import pytest

from passerby.core.errors import PasserbyError
from passerby.core.stopping import Stop
from passerby.video import watching


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A watched folder. `after(seconds)` polls once a second, on a clock of its own."""
    clock = SimpleNamespace(passed=0)
    fake = SimpleNamespace(monotonic=lambda: clock.passed, time=lambda: time.time() + clock.passed)
    monkeypatch.setattr(watching, "time", fake)
    root = tmp_path / "watched"
    root.mkdir()
    watcher = watching.Watcher([root], Stop(), 3)

    def after(seconds):
        found = []
        for _ in range(seconds):
            clock.passed += 1
            found += [str(f.relative_to(root)) for files in watcher.poll() for f in files]
        return found

    return SimpleNamespace(path=root, after=after, watcher=watcher)


def test_old_new_renamed_and_grown_files_come_once_each(folder, tmp_path):
    (folder.path / "old.ts").write_bytes(b"G" * 188)
    (folder.path / "loop").symlink_to(folder.path)
    assert folder.after(2) == []
    assert folder.after(10) == ["old.ts"]
    for name in ("a.ts.part", ".a.ts", "a.tmp.ts", "notes.txt"):
        (folder.path / name).write_bytes(b"G" * 188)
    assert folder.after(10) == []
    (folder.path / "a.tmp.ts").rename(folder.path / "a.ts")
    (tmp_path / "day/door").mkdir(parents=True)
    (tmp_path / "day/door/b.ts").write_bytes(b"G" * 188)
    (tmp_path / "day").rename(folder.path / "day")
    assert folder.after(10) == ["a.ts", "day/door/b.ts"]
    with (folder.path / "old.ts").open("ab", buffering=0) as file:
        for _ in range(10):
            file.write(b"G" * 188)
            assert folder.after(2) == []
    assert folder.after(20) == ["old.ts"]


@pytest.mark.parametrize("name", ["a.mp4", "a.jpg", "a.png"])
def test_a_writer_that_pauses_is_waited_for(folder, tmp_path, name):
    if name == "a.mp4":
        whole = footage.write_video(tmp_path / name, [footage.picture_at(1)] * 3).read_bytes()
        cuts = [0, 6, len(whole) // 2, whole.rindex(b"moov") - 4, len(whole) - 20]
    else:
        footage.picture_at(1).save(encoded := io.BytesIO(), {"jpg": "JPEG", "png": "PNG"}[name[2:]])
        whole = encoded.getvalue()
        cuts = [0, len(whole) // 2]
    for cut in cuts:
        (folder.path / name).write_bytes(whole[:cut])
        assert folder.after(20) == []
    (folder.path / name).write_bytes(whole)
    assert folder.after(10) == [name]


def test_a_file_that_is_never_finished_comes_in_the_end_to_be_reported(folder):
    (folder.path / "a.mp4").touch()
    assert folder.after(watching.PATIENCE // 2) == []
    assert folder.after(watching.PATIENCE) == ["a.mp4"]


def test_a_share_that_goes_away_is_reported_once_and_followed_again(folder, tmp_path, caplog):
    (folder.path / "a.ts").write_bytes(b"G" * 188)
    assert folder.after(10) == ["a.ts"]
    folder.path.rename(tmp_path / "away")
    assert folder.after(10) == []
    (tmp_path / "away/b.ts").write_bytes(b"G" * 188)
    (tmp_path / "away").rename(folder.path)
    assert folder.after(10) == ["b.ts"]
    assert caplog.text.count("Still watching") == 1


def test_between_sweeps_only_changed_folders_are_listed(folder, monkeypatch):
    for name in "ab":
        (folder.path / name).mkdir()
    folder.after(10)
    folder.watcher._next_sweep = float("inf")
    listed, entries = set(), watching.entries
    monkeypatch.setattr(watching, "entries", lambda path: listed.add(path.name) or entries(path))
    time.sleep(0.02)  # past the file system's tick
    (folder.path / "b/new.ts").write_bytes(b"G" * 188)
    assert (folder.after(10), listed) == (["b/new.ts"], {"b"})


def test_nothing_is_kept_of_files_that_a_recorder_has_deleted(folder):
    def held_after(hours):
        for hour in hours:
            (folder.path / str(hour)).mkdir()
            for number in range(50):
                (folder.path / f"{hour}/{number}.ts").write_bytes(b"G" * 188)
            assert len(folder.after(7)) == 50
            shutil.rmtree(folder.path / str(hour))
        ours = tracemalloc.Filter(True, watching.__file__)
        return sum(t.size for t in tracemalloc.take_snapshot().filter_traces([ours]).traces)

    tracemalloc.start()
    try:
        early, late = held_after(range(3)), held_after(range(3, 23))
    finally:
        tracemalloc.stop()
    assert late < early + 4000


TWO_INTERRUPTS = """
import signal, sys
from passerby.core.stopping import stop_on_signals
from passerby.video.watching import watch

signal.signal(signal.SIGINT, signal.default_int_handler)
with stop_on_signals() as stop:
    for files in watch([sys.argv[1]], stop, settle=0.01):
        print(*(file.name for file in files))
        signal.raise_signal(signal.SIGINT)
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_ctrl_c_ends_the_iteration_and_a_second_one_interrupts(tmp_path):
    """In a process of its own, as signals reach whatever else the tests have left running."""
    for name in "ab":
        (tmp_path / f"{name}.ts").write_bytes(b"G" * 188)
    output = subprocess.check_output([sys.executable, "-c", TWO_INTERRUPTS, tmp_path], text=True)
    assert output.split() == ["a.ts", "interrupted"]


def test_another_thread_can_end_the_wait(tmp_path):
    stop = Stop()
    threading.Timer(0.1, stop.request).start()
    assert list(watching.watch([tmp_path], stop, settle=3600)) == []


def test_a_missing_folder_is_refused_at_once(tmp_path):
    with pytest.raises(PasserbyError, match="does not exist"):
        watching.watch([tmp_path / "missing"], Stop())
