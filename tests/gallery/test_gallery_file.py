"""What the SQLite file guarantees: erased bytes, crashes and a full disk."""

import re
import resource
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import pytest
from processes import PROCESSES

from passerby import Gallery, PasserbyError
from passerby.core.errors import StorageError
from passerby.datasets.drawn import draw_crop
from passerby.gallery.int8_index import quantise
from passerby.gallery.sqlite import SqliteStore
from passerby.retrieval.similarity import unit_vectors


@pytest.fixture
def path(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store" / "site.gallery"


def everything_on_disk(path):
    """Read by another process: closing a file here would drop SQLite's locks on it."""
    return subprocess.check_output(["cat", *path.parent.iterdir()])


def vectors_of(gallery, seed, count=40):
    return unit_vectors(
        np.random.default_rng(seed).normal(size=(count, gallery.embedder.dimensions))
    )


def add_batch(gallery, number):
    sources = [f"batch{number}/{index}" for index in range(40)]
    gallery.add_vectors(vectors_of(gallery, number), sources, fingerprint=gallery.fingerprint)


def test_only_the_owner_can_read_it(path, embedder):
    with Gallery(path, embedder) as gallery:
        gallery.add(draw_crop(1))
        assert [file.stat().st_mode & 0o777 for file in path.parent.iterdir()] == [0o600] * 3


def test_forgotten_bytes_leave_every_file_while_others_hold_it_open(path, tmp_path, embedder):
    draw_crop(1).save(secret := tmp_path / "secret-file.png")
    with Gallery(path, embedder) as gallery, Gallery(path, embedder) as other:
        add_batch(gallery, 1)
        gallery.add(secret, label="secret-label", camera="secret-camera")
        add_batch(gallery, 2)
        [match], vector = other.search(secret, top=1), embedder.embed(secret)
        traces = [b"secret-file", b"secret-label", b"secret-camera", match.thumbnail[700:760]]
        traces += [vector.tobytes()[:32], quantise(vector)[0].tobytes()[:32]]
        assert all(trace in everything_on_disk(path) for trace in traces)
        assert gallery.forget(label="secret-label") == 1
        assert not any(trace in everything_on_disk(path) for trace in traces)


def test_nothing_survives_heavy_churn(path, embedder):
    """Plain deletes under secure_delete fail this: rows leave copies as pages are rebalanced."""
    random = np.random.default_rng(0)
    with Gallery(path, embedder) as gallery:
        live = {}
        for turn in range(12):
            names = [f"<name-{turn}-{index}>" + "x" * random.integers(200) for index in range(700)]
            vectors = vectors_of(gallery, turn, 700)
            gallery.add_vectors(vectors, names, fingerprint=gallery.fingerprint)
            live |= dict(zip(gallery.find()[-700:], zip(names, vectors, strict=True), strict=True))
            gone = random.choice(list(live), len(live) // 2, replace=False).tolist()
            gallery.forget(gone)
            content = everything_on_disk(path)
            erased = [live.pop(number) for number in gone]
            assert set(re.findall(rb"<name-\d+-\d+>", content)) == {
                name.rstrip("x").encode() for name, _ in live.values()
            }
            assert not any(vector.tobytes()[:16] in content for _, vector in erased[:20])
    assert path.stat().st_size < 8_000_000  # freed space is used again


def test_an_erasure_cut_short_is_finished_by_the_next_open(path, embedder, monkeypatch):
    with Gallery(path, embedder) as gallery:
        add_batch(gallery, 7)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(SqliteStore, "scrub", lambda store: 1 / 0)
            with closing(sqlite3.connect(path)) as reader:  # its view keeps the old pages
                reader.executescript("BEGIN; SELECT * FROM passerby_log")
                gallery.forget(source="batch7")
        assert b"batch7" in everything_on_disk(path)
        Gallery(path, embedder).close()
        assert b"batch7" not in everything_on_disk(path)


def churn(path, first, pipe):
    """Add and forget batches for ever, saying before and after each."""
    with Gallery(path) as gallery:
        for number in range(first, first + 1000):
            pipe.send((number, None))
            add_batch(gallery, number)
            add_batch(gallery, number)
            pipe.send((number, 40))
            if number % 3:
                pipe.send((number, None))
                gallery.forget(source=f"batch{number}")
                pipe.send((number, 0))


def test_50_kills_lose_and_double_nothing(path, embedder):
    random, expected = np.random.default_rng(0), {}
    for kill in range(50):
        receiver, sender = PROCESSES.Pipe(duplex=False)
        process = PROCESSES.Process(target=churn, args=(path, 1000 * kill, sender))
        process.start()
        sender.close()
        assert receiver.poll(60)
        time.sleep(random.uniform(0, 0.06))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        stored = set()
        with suppress(EOFError):
            while True:
                number, expected[number] = receiver.recv()
                if expected[number]:
                    stored.add(number)
        with Gallery(path, embedder) as gallery:
            sources = [sighting.source for sighting in gallery.get(gallery.find())]
            assert len(sources) == len(set(sources)) == len(gallery)
            counts = Counter(source.split("/")[0] for source in sources)
            content = everything_on_disk(path)
            for number, count in expected.items():
                found = counts[f"batch{number}"]
                assert found in ((0, 40) if count is None else (count,))
                if number in stored:  # an add that was cut short may leave unread journal bytes
                    assert (f"batch{number}/".encode() in content) == bool(found)
                expected[number] = found
            searched = gallery.search(vectors=vectors_of(gallery, 0)[0], top=10_000)
            assert sorted(match.source for match in searched) == sorted(sources)
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def fill(path, limit, pipe):
    """A limit on file size makes writes fail as a full disk does."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    with Gallery(path) as gallery:
        with pytest.raises(StorageError, match="full"):
            for number in range(len(gallery) // 40, 1000):
                add_batch(gallery, number)
        pipe.send((number, len(gallery.search(vectors=vectors_of(gallery, 0)[0]))))


@pytest.mark.parametrize("limit", [0, 1_500_000])
def test_a_full_disk_keeps_what_was_acknowledged(path, embedder, limit):
    with Gallery(path, embedder) as gallery:
        add_batch(gallery, 0)
    receiver, sender = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=fill, args=(path, limit, sender))
    process.start()
    process.join()
    assert process.exitcode == 0
    acknowledged, found = receiver.recv()
    with Gallery(path, embedder) as gallery:
        assert (len(gallery), found) == (40 * acknowledged, 10)
        add_batch(gallery, acknowledged)
        assert len(gallery.find()) == 40 * acknowledged + 40


def test_other_files_are_refused_and_left_alone(path, embedder):
    path.write_bytes(b"a picture" * 99)
    with pytest.raises(PasserbyError, match="not a passerby gallery"):
        Gallery(path, embedder)
    assert path.read_bytes() == b"a picture" * 99
    path.unlink()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE accounts (name)")
    with pytest.raises(PasserbyError, match="another program"):
        Gallery(path, embedder)


def test_a_newer_format_is_refused(path, embedder):
    Gallery(path, embedder).close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE passerby_settings SET value = 3 WHERE key = 'format_version'")
    with pytest.raises(PasserbyError, match="newer release"):
        Gallery(path, embedder)


def test_an_old_sqlite_is_refused_by_name(path, embedder, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(PasserbyError, match=r"needs SQLite 3\.33"):
        Gallery(path, embedder)
    assert not path.exists()
