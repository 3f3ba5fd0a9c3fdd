"""A gallery learns its cameras, and never trusts a picture that shows too little."""

import footage
import format1
import numpy as np
import pytest
from sites import store, unseen_site

from passerby import Gallery, PasserbyError
from passerby.datasets.drawn import draw_crop
from passerby.retrieval import matching


@pytest.fixture(autouse=True)
def _made_up_people_count(monkeypatch):
    """These strangers are more alike than a real model's."""
    learn = matching.learn_site
    monkeypatch.setattr("passerby.retrieval.site.UNCALIBRATED", 0.95)
    monkeypatch.setattr(matching, "learn_site", lambda *seen: learn(*seen[:2], None))


def made_up(gallery, **options):
    return unseen_site(dimensions=gallery.embedder.dimensions, **options)


def judged(gallery, vector):
    return [(m.likeness, m.threshold) for m in gallery.search(vectors=vector)]


def dark(person):
    return draw_crop(person).point(lambda level: level * 0.01)


def test_search_finds_the_person_in_another_camera(gallery):
    site = made_up(gallery)
    ids = store(gallery, site)
    assert np.array_equal(gallery.vectors(ids[::-1]), site.vectors[::-1])
    found = gallery.search(sighting=ids[0], top=6)
    assert {m.id for m in found if m.confident} == {m.id for m in found[:5]} == set(ids[1:6])
    raw = gallery.vectors([m.id for m in found]) @ site.vectors[0]
    assert [m.score for m in found] == pytest.approx(raw, abs=1e-5)
    assert found[2].likeness - found[5].likeness > 5 * (found[2].score - found[5].score)
    assert len(gallery.search(sighting=ids[0], top=1, all_confident=True)) == 5
    assert [{s.id for s in p} for p in gallery.link(ids[:12])] == [set(ids[:6]), set(ids[6:12])]


def test_the_querys_camera_can_be_named(site):
    seen = made_up(site)
    store(site, seen.at(slice(3, None)))
    guessed, right, wrong = (
        [m.threshold for m in site.search(vectors=seen.vectors[0], query_camera=camera)]
        for camera in (None, "0", "1")
    )
    assert right != wrong
    more = np.subtract(guessed, right)  # the right camera is guessed, and a guess needs more
    assert more.min() > 0.01 and np.ptp(more) < 0.001


def test_what_is_learned_follows_additions_erasures_and_corrections(gallery, location):
    site, query = made_up(gallery), made_up(gallery).vectors[0]
    store(gallery, site)
    before = judged(gallery, query)
    with Gallery(location, gallery.embedder) as other:
        extra = store(other, made_up(gallery, people=10, seed=1))
        assert judged(gallery, query) == judged(other, query) != before
        other.forget(extra)
        assert judged(gallery, query) == before
        other.correct(camera="0", rename="1")
        assert judged(gallery, query) != before


def test_dark_sightings_are_never_matched_linked_forgotten_or_learned_from(gallery, caplog):
    site = made_up(gallery)
    store(gallery, site)
    before, known = judged(gallery, site.vectors[0]), gallery.find()
    gallery.add([*map(dark, range(10))], camera="night")
    night, vector = gallery.find(camera="night"), gallery.embedder.embed(dark(0))
    assert judged(gallery, site.vectors[0]) == before
    gallery.forget(known)
    for query, doubt in (
        ({"images": dark(0)}, "the query is too dark"),
        ({"sighting": night[0]}, "the query is too dark"),
        ({"vectors": vector}, "the picture is too dark"),
    ):
        found = [match.as_dict() for match in gallery.search(**query)]
        assert found[1]["likeness"] > found[1]["threshold"]
        assert {(m["confident"], m["possible"], m["doubt"]) for m in found} == {
            (False, False, doubt)
        }
    assert len(gallery.link(night)) == len(gallery.link(night, min_score=-1)) == 10
    assert gallery.find(like=draw_crop(0), min_score=-1) == gallery.find(like=dark(0)) == []
    assert "too dark, so it matches nobody" in caplog.text


def test_format_1_is_judged_by_its_thumbnails(site, tmp_path):
    site.add([dark(0), draw_crop(1)])
    format1.write(old := str(tmp_path / "old.gallery"), site, {}, 2)
    with Gallery(old, site.embedder) as gallery:
        assert [m.doubt for m in gallery.search(draw_crop(1))] == [None, "the picture is too dark"]


def test_a_track_is_judged_by_its_crops_and_by_who_shares_its_frames(site, clip, tmp_path):
    site.add_video(*clip)
    first, *others = site.get(site.find())
    beside = {s.id for s in others if s.time <= first.end}
    found = site.search(sighting=first.id)
    assert (
        {m.id for m in found if m.doubt == "it is in the same frame as the query"}
        == beside
        != set()
    )
    (frames := tmp_path / "frames").mkdir()
    for frame in range(1, 4):
        dark(0).save(frames / f"{frame}.png")
    site.add_video(
        frames,
        np.array([footage.mot_row(n, [2, 2, 60, 120]) for n in (1, 2, 3)]),
        fps=2,
        camera="night",
    )
    assert site.search(draw_crop(0), camera="night")[0].doubt == "the picture is too dark"


def test_vectors_names_a_sighting_that_is_missing(site):
    assert site.vectors([]).shape == (0, site.embedder.dimensions)
    with pytest.raises(PasserbyError, match="no sighting 4"):
        site.vectors(4)


def test_a_crops_camera_comes_from_a_folder_that_names_one(site, tmp_path):
    folders = ["cam1", "Camera 2/alice", "alice", "a test of the new camera", "cam3/a/b"]
    for person, folder in enumerate(folders):
        (tmp_path / folder).mkdir(parents=True)
        draw_crop(person).save(tmp_path / folder / "1.png")
    site.add(tmp_path)
    assert site.cameras() == {"cam1": 1, "Camera 2": 1, None: 3}
