"""Damage is noticed, and copies and read-only files work."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import format1
import psycopg
import pytest
from processes import PROCESSES, start

from benchmarks import damage
from passerby import Embedder, Gallery, PasserbyError
from passerby.core.errors import StorageError
from passerby.datasets.drawn import draw_crop


def execute(location, sqlite, postgres):
    if "://" in location:
        with psycopg.connect(location) as connection:
            connection.execute(postgres)
    else:
        with closing(sqlite3.connect(location)) as connection:
            connection.executescript(sqlite)


def test_no_damaged_file_gives_a_wrong_answer(tmp_path, embedder):
    tally = damage.outcomes(tmp_path, embedder, count=40, seed=0)
    assert not [outcome for outcome in tally if damage.WRONG in outcome]
    assert tally["refused in part"] >= 10


def test_check_rebuilds_what_is_derived(cli, location, crops):
    cli("index", location, crops)
    assert "sound" in cli("check", location)
    execute(
        location,
        "UPDATE passerby_blocks SET codes = zeroblob(length(codes)); DELETE FROM passerby_keys",
        "UPDATE passerby_sightings SET camera = 'x' WHERE id = 2; DELETE FROM passerby_keys",
    )
    search = "search", crops / "p1/0.png", "--in", location
    assert "://" in location or "passerby check" in cli.error(*search)
    assert len(cli.json("check", location)["mended"]) == 2
    assert cli.json("check", location) == {
        "sightings": 9,
        "damaged": [],
        "faults": [],
        "mended": [],
    }
    assert len(cli.json(*search)[0]["matches"]) == cli.json("index", location, crops)["unchanged"]


@pytest.mark.parametrize("column", ["vector", "thumbnail"])
def test_a_damaged_sighting_is_refused_and_can_be_indexed_again(
    cli, location, crops, video, boxes, column
):
    inputs = [(crops / "p1",), (video, "--detections", boxes)]
    for given in inputs:
        cli("index", location, *given)
    execute(
        location,
        f"UPDATE passerby_sightings_records SET {column} = zeroblob(9) WHERE record IN (2, 5)",
        f"UPDATE passerby_sightings SET {column} = 'nonsense' WHERE id IN (2, 5)",
    )
    assert " 2 fails its checksum" in cli.error("search", crops / "p1/0.png", "--in", location)
    assert "--repair" in cli.error("check", location)
    assert cli.json("check", location, "--repair")["damaged"] == [2, 5]
    assert [cli.json("index", location, *given)["added"] for given in inputs] == [1, 1]
    assert cli.json("check", location)["sightings"] == 7


def test_a_copy_without_its_journal_is_whole_or_says_why_not(site, crops, tmp_path):
    site.add(crops)
    subprocess.run(["cp", site.name, copy := tmp_path / "copy"], check=True)
    with Gallery(copy, site.embedder, create=False) as opened:
        assert len(opened.search(draw_crop(1))) == 9
    with closing(sqlite3.connect(tmp_path / "old")) as old:  # as release 0.2 began a gallery
        old.executescript("PRAGMA journal_mode = WAL; CREATE TABLE passerby_settings (key)")
        subprocess.run(["cp", tmp_path / "old", copy], check=True)
    with pytest.raises(StorageError, match="without its -wal"):
        Gallery(copy, site.embedder)


def test_a_gallery_in_use_is_copied_safely(cli, site, crops, tmp_path):
    site.add(crops)
    with site.transactions.writing():
        site.transactions.store.delete([1])
        cli("copy", site.name, copy := tmp_path / "backups/copy")
    assert (cli.json("check", copy)["sightings"], copy.stat().st_mode & 0o777) == (9, 0o600)
    assert "--overwrite" in cli.error("copy", site.name, copy)
    assert "input" in cli.error("copy", site.name, site.name, "--overwrite")


def read_as_another_user(path, pipe):
    embedder = Embedder()
    Gallery(shutil.copy(format1.SAMPLE, path.parent.parent / "warm"), embedder).close()  # imports
    if os.geteuid() == 0:  # permissions do not bind root
        os.setuid(65534)
    with Gallery(path, embedder) as gallery:
        with pytest.raises(PasserbyError, match="read-only"):
            gallery.forget(1)
        while pipe.recv():
            pipe.send((len(gallery.search(sighting=1)), gallery.check().faults))


@pytest.mark.parametrize("case", ["file", "folder", "journal", "format 1"])
def test_a_read_only_gallery_can_be_searched(site, embedder, case):
    site.add([draw_crop(person) for person in range(5)])
    with tempfile.TemporaryDirectory() as top:  # tmp_path is closed to other users
        (path := Path(top, "shared/a.gallery")).parent.mkdir()
        if case == "format 1":
            shutil.copy(format1.SAMPLE, path)
        elif case == "journal":
            for suffix in ("", "-wal"):
                subprocess.run(["cp", f"{site.name}{suffix}", f"{path}{suffix}"], check=True)
        else:
            site.copy(path)
        before = {file: file.read_bytes() for file in path.parent.iterdir()}
        for file in before:
            file.chmod(0o666 if case == "folder" else 0o444)
        Path(top).chmod(0o755)
        path.parent.chmod(0o777 if case == "file" else 0o555)
        ours, theirs = PROCESSES.Pipe()
        process = start(read_as_another_user, path, theirs)
        theirs.close()
        ours.send(True)
        assert ours.recv() == (4, [])
        assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
        if case == "folder":  # what its owner erases is gone for the reader too
            path.parent.chmod(0o755)
            with Gallery(path, embedder) as owner:
                owner.forget(2)
            ours.send(True)
            assert ours.recv() == (3, [])
        ours.send(False)
        process.join()
        assert process.exitcode == 0
