"""One suite for both stores."""

import io
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from PIL import Image

from passerby import Gallery, PasserbyError
from passerby.datasets.drawn import draw_crop
from passerby.gallery.erasure import erase
from passerby.retrieval.similarity import unit_vectors


def add_random(gallery, count, prefix="v", seed=0, **fields):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(count // 10 + 1, gallery.embedder.dimensions))
    vectors = unit_vectors(
        centres[np.arange(count) // 10] + random.normal(size=(count, len(centres[0])))
    )
    names = [f"{prefix}{index}" for index in range(count)]
    gallery.add_vectors(vectors, names, fingerprint=gallery.fingerprint, **fields)
    return vectors


def test_a_sighting_keeps_its_fields_after_reopening(location, crops, embedder):
    moment = datetime(2026, 5, 1, 12, 30, tzinfo=UTC)
    with Gallery(location, embedder) as gallery:
        assert gallery.search(draw_crop(1)) == []
        gallery.add(crops / "p1", camera="door", label="Zoë'; --%s?", time=moment)
        gallery.add([crops / "p2", crops / "p3"], thumbnails=False)
    with Gallery(location, embedder) as gallery:
        matches = gallery.search(crops / "p1/0.png", top=20)
        assert (len(gallery), len(matches), gallery.cameras()) == (9, 9, {None: 6, "door": 3})
    first = matches[0]
    assert (first.source, first.camera, first.label, first.time) == (
        str(crops / "p1/0.png"),
        "door",
        "Zoë'; --%s?",
        moment,
    )
    assert (first.score, first.confident) == (pytest.approx(1, abs=1e-5), True)
    assert Image.open(io.BytesIO(first.thumbnail)).size == (64, 128)
    assert [match.thumbnail for match in matches[3:]] == [None] * 6


def test_indexing_is_incremental(gallery, crops, monkeypatch):
    (crops / "broken.jpg").write_text("no")
    shutil.copy(crops / "p1/0.png", os.fsencode(crops) + b"/latin\xe9.png")
    first = gallery.add(crops, label="kept")
    assert (first.added, len(first.unreadable)) == (9, 2)
    assert "not a picture" in first.unreadable[str(crops / "broken.jpg")]
    draw_crop(9).save(crops / "p1/0.png")
    (crops / "link.png").symlink_to(crops / "p2/0.png")
    monkeypatch.chdir(crops / "p1")
    again = gallery.add("..")
    assert (again.added, again.replaced, again.unchanged, len(gallery)) == (1, 0, 9, 10)


def test_forgetting_a_folder_follows_its_links(gallery, crops):
    (crops / "p1/more").symlink_to(crops / "p2")
    (crops / "p1/one.png").symlink_to(crops / "p3/0.png")
    gallery.add(crops)
    assert (gallery.forget(source=crops / "p1"), len(gallery)) == (7, 2)


def test_pictures_in_memory_are_not_doubled(gallery):
    for _ in range(2):
        gallery.add([draw_crop(1), np.asarray(draw_crop(1)), draw_crop(2)])
    assert len(gallery) == 2


def test_time_and_camera_come_from_the_file(gallery, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0x9003: "2026:03:04 05:06:07", 0x9011: "+02:00"})
    draw_crop(1).save(tmp_path / "0001_c12_1.jpg", exif=exif)
    draw_crop(2).save(tmp_path / "plain.jpg")
    os.utime(tmp_path / "plain.jpg", (1e9, 1e9))
    gallery.add([tmp_path / "0001_c12_1.jpg", tmp_path / "plain.jpg"])
    tagged, plain = gallery.get(gallery.find())
    assert (tagged.camera, tagged.time) == ("12", datetime(2026, 3, 4, 3, 6, 7, tzinfo=UTC))
    assert (plain.camera, plain.time.timestamp()) == (None, 1e9)


def test_search_equals_brute_force_under_any_filter(gallery):
    common = add_random(gallery, 2500, camera="hall", times=range(2500))
    rare = add_random(gallery, 15, "r", seed=1, camera="door", times=[3000] * 15)
    for query in common[::500]:
        for vectors, prefix, scope in (
            (common, "v", {"camera": "hall"}),
            (rare, "r", {"camera": ["door", "nowhere"]}),
            (common[:31], "v", {"until": 30}),
            (rare, "r", {"since": 2500}),
        ):
            found = gallery.search(vectors=query, **scope)
            likeness = gallery._learned().likeness(query, vectors)
            rows = np.argsort(-likeness)[:10]
            assert [m.source for m in found] == [f"{prefix}{row}" for row in rows]
            assert [m.score for m in found] == pytest.approx(vectors[rows] @ query, abs=1e-5)
    assert gallery.search(vectors=common[0], camera="door", until=5) == []


def test_search_by_several_pictures_or_a_sighting(gallery, crops):
    gallery.add(crops)
    own = gallery.find(source=crops / "p2")
    pictures = [draw_crop(2, 1, 7), draw_crop(2, 2, 8)]
    assert sorted(match.id for match in gallery.search(pictures, top=3)) == own
    assert sorted(match.id for match in gallery.search(sighting=own[0], top=2)) == own[1:]
    with pytest.raises(PasserbyError, match="no sighting 99"):
        gallery.search(sighting=99)


def test_rejecting_a_match_marks_down_its_look_alikes(gallery):
    axes = np.eye(gallery.embedder.dimensions)
    vectors = [axes[0] + axes[1], axes[0] + 1.1 * axes[1], axes[0] + 1.2 * axes[2]]
    gallery.add_vectors(vectors, ["wrong", "like wrong", "other"], fingerprint=gallery.fingerprint)
    found = gallery.search(vectors=axes[0], reject=gallery.find(source="wrong"))
    assert [match.source for match in found] == ["other", "like wrong"]


def test_forgetting_by_each_condition(gallery, crops):
    gallery.add(crops / "p1", camera="door", label="ann")
    gallery.add(crops / "p2", camera="hall", time="40d")
    gallery.add(crops / "p3", camera="hall")
    ids = gallery.find()
    assert gallery.find(label="ann") == gallery.find(camera="door") == ids[:3]
    assert gallery.find(older_than="30d") == gallery.find(source=crops / "p2") == ids[3:6]
    assert gallery.find(like=draw_crop(3, 1, 0), min_score=0.9999) == ids[6:7]
    assert set(gallery.find(like=draw_crop(3, 1, 5))) >= set(ids[6:])
    assert gallery.find(source=crops / "p") == gallery.find(label="ann", camera="hall") == []
    assert gallery.forget([]) == gallery.forget(source=[]) == 0
    for nothing in ({}, {"label": None}, {"label": ""}, {"source": ""}, {"camera": []}):
        with pytest.raises(PasserbyError):
            gallery.forget(**nothing)
    assert (gallery.forget(label="ann"), gallery.forget(ids[8]), gallery.forget(ids[8])) == (
        3,
        1,
        0,
    )
    assert sorted(match.id for match in gallery.search(draw_crop(1))) == ids[3:8]
    gallery.add(crops / "p1/0.png", restore=True)
    assert gallery.find()[-1] > ids[8]  # an id never names a second person


def test_retention_needs_no_separate_job(location, gallery, crops, monkeypatch, embedder):
    for person, age in (("p1", "10d"), ("p2", "3d"), ("p3", "1h")):
        gallery.add(crops / person, time=age)
    gallery.retention = "7d"
    assert (len(gallery), gallery.retention) == (6, timedelta(days=7))
    assert gallery.add(crops / "p1", time="10d").expired == 3
    later = time.time() + timedelta(days=5).total_seconds()
    monkeypatch.setattr(time, "time", lambda: later)
    with Gallery(location, embedder) as reopened:
        assert [(entry.action, entry.sightings) for entry in reopened.log()] == [("expire", 3)] * 2
    assert len(gallery.search(draw_crop(2))) == 3


def test_the_log_has_times_and_counts_only(gallery, crops):
    gallery.add(crops, label="ann")
    gallery.search(crops / "p1/0.png", top=4)
    gallery.forget(label="ann")
    assert [entry[1:] for entry in gallery.log()] == [("search", 4), ("forget", 9)]


def test_models_never_mix_and_reindex_moves_over(location, gallery, crops, other_model):
    gallery.add(crops, label="kept")
    before = gallery.get(gallery.find())
    (crops / "p3/2.png").unlink()
    with Gallery(location, other_model) as moved:
        for refused in (moved.add, moved.search):
            with pytest.raises(PasserbyError, match="passerby reindex"):
                refused(draw_crop(1))
        with pytest.raises(PasserbyError, match="another model"):
            gallery.add_vectors(
                np.ones((1, 64)), ["a"], fingerprint=other_model.manifest.fingerprint
            )
        assert moved.reindex() == 9
        assert moved.get(moved.find()) == before
        assert moved.search(crops / "p2/1.png")[0].score == pytest.approx(1, abs=1e-5)
        assert moved.search(draw_crop(3, 1, 2))[0].source.endswith("p3/2.png")
    with pytest.raises(PasserbyError, match="another model"):
        gallery.add(draw_crop(1))


def test_a_reindex_that_cannot_finish_changes_nothing(location, gallery, crops, other_model):
    gallery.add(crops, thumbnails=False)
    (crops / "p3/2.png").unlink()
    with Gallery(location, other_model) as moved, pytest.raises(PasserbyError, match="is gone"):
        moved.reindex()
    assert len(gallery.search(draw_crop(1))) == 9


def test_readers_work_while_a_writer_does(location, gallery, embedder):
    vectors = add_random(gallery, 20)
    with Gallery(location, embedder) as reader:
        with gallery.transactions.writing():
            erase(gallery.transactions.store, [1, 2, 3, 4, 5], "forget")
            assert len(reader.search(vectors=vectors[0], top=50)) == 20
        assert len(reader.search(vectors=vectors[0], top=50)) == 15
        assert [entry.action for entry in reader.log()].count("search") == 2


def test_writers_at_once_double_nothing(location, crops, embedder):
    def index(_):
        with Gallery(location, embedder) as gallery:
            gallery.add(crops)
            return len(gallery.search(draw_crop(1), top=50))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(index, range(4))) == [9] * 4


@pytest.mark.parametrize("seed", range(2))
def test_random_operations_match_a_dictionary(gallery, seed, monkeypatch):
    monkeypatch.setattr("passerby.gallery.int8_index.BLOCK", 8)
    monkeypatch.setattr("passerby.gallery.int8_index.BLOCKS_PER_THREAD", 1)
    random, model = np.random.default_rng(seed), {}
    for _ in range(40):
        names = [f"s{n}" for n in random.integers(0, 40, random.integers(1, 15))]
        vectors = unit_vectors(random.normal(size=(len(names), gallery.embedder.dimensions)))
        if random.random() < 0.6:
            gallery.add_vectors(vectors, names, fingerprint=gallery.fingerprint)
            model |= dict(zip(names, vectors, strict=True))
        else:
            assert gallery.forget(source=names) == len(model.keys() & names)
            model = {name: vector for name, vector in model.items() if name not in names}
        scores = {match.source: match.score for match in gallery.search(vectors=vectors[0], top=40)}
        assert scores == pytest.approx({n: v @ vectors[0] for n, v in model.items()}, abs=1e-5)
        assert len(gallery) == len(model)


def test_the_commands(cli, location, crops, tmp_path, monkeypatch):
    assert "passerby index" in cli.error("search", crops / "p1/0.png", "--in", location)
    assert cli.json("index", location, crops, "--camera", "door", "--label", "=cmd")["added"] == 9
    assert "9 unchanged" in cli("index", location, crops)
    search = "search", crops / "p1/0.png", "--in", location
    assert cli.json(*search, "--sheet", tmp_path / "s.png")[0]["matches"][0]["camera"] == "door"
    assert "'=cmd" in cli(*search, "--csv")
    assert "no confident match" in cli(*search, "--until", "2001-01-01")
    assert len(cli.json("search", "--sighting", 1, "--in", location)[0]["matches"]) == 8

    forget = "forget", location, "--source", crops / "p1"
    assert cli.json(*forget, "--preview", "--sheet", tmp_path / "f.png")["matched"] == 3
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))
    assert "Nothing was erased" in cli.error(*forget)
    assert cli.json(*forget)["erased"] == 3
    assert cli.json("forget", location, "--camera", "dor")["erased"] == 0
    assert "The cameras are: door" in cli.err
    assert "Say what to forget" in cli.error("forget", location, "--yes")
    assert cli.json("retain", location, "30d")["retention_seconds"] == 30 * 86_400
    assert cli.json("reindex", location) == {"sightings": 6}
    assert cli.json("info", location, "--log", 1)["log"][0]["action"] == "reindex"


def test_a_password_is_never_printed(cli, postgres):
    for url in (
        postgres.replace("@", ":hunter2@") + "/missing",
        "postgresql://a:hunter2%@[/x",
        "x://a:hunter2@b",
    ):
        assert "hunter2" not in cli.error("info", url)
