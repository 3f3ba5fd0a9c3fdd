"""What a gallery gives a model to learn from."""

import numpy as np
import pytest

from passerby import Gallery
from passerby.gallery import examples
from passerby.gallery.examples import read_examples

SIZE = 128, 64


def test_tracks_give_positives_and_people_in_one_frame_negatives(gallery, video, boxes, caplog):
    gallery.add_video(video, boxes)
    crops, evidence, _ = read_examples(gallery.transactions, SIZE)
    assert np.bincount(evidence.tracks).min() > 1
    assert evidence.strangers == [(0, 1), (2, 3)]
    vectors = gallery.embedder.embed(crops)
    means = np.stack([vectors[evidence.tracks == track].mean(0) for track in range(4)])
    stored = gallery.vectors(gallery.find())
    assert np.allclose(means / np.linalg.norm(means, axis=1, keepdims=True), stored, atol=0.01)

    video.unlink()
    assert read_examples(gallery.transactions, SIZE).evidence.tracks.tolist() == [0, 1, 2, 3]
    assert "thumbnails" in caplog.text


def test_a_saved_person_is_one_track(site, crops):
    site.add(crops)
    site.add_person("Ada", confirm=[2, 9], reject=[4])
    _, evidence, _ = read_examples(site.transactions, SIZE)
    assert evidence.tracks.tolist() == [0, 1, 2, 3, 4, 5, 6, 7, 1]
    assert evidence.strangers == [(1, 3)]


def test_the_erased_and_the_expired_are_left_out(site, crops, advance, monkeypatch):
    site.add(crops / "p1", time="20d")
    site.add(crops / "p2")
    site.add(crops / "p3")
    site.retention = "30d"
    site.forget(4)
    advance(15)
    monkeypatch.setattr(site.transactions, "_untidy", lambda _: False)  # as when it is read-only
    read = examples.from_sources

    def erasing_meanwhile(*arguments):
        yield from read(*arguments)
        with monkeypatch.context() as patch:
            patch.setattr("passerby.gallery.transactions.expire", lambda _: None)
            site.forget(5)

    monkeypatch.setattr(examples, "from_sources", erasing_meanwhile)
    found = site.embedder.embed(read_examples(site.transactions, SIZE).crops)
    assert found == pytest.approx(site.vectors([6, 7, 8, 9]), abs=1e-5)


def test_a_large_gallery_gives_its_latest_sightings(site, crops, monkeypatch):
    for person, age in (("p1", "1h"), ("p2", "3h"), ("p3", "2h")):
        site.add(crops / person, time=age)
    monkeypatch.setattr(examples, "MOST_CROPS", 3)
    found = site.embedder.embed(read_examples(site.transactions, SIZE).crops)
    assert found == pytest.approx(site.vectors([1, 2, 3]), abs=1e-5)


def test_index_and_info_say_when_adapting_pays(cli, crops, tmp_path, monkeypatch, other_model):
    monkeypatch.setattr(examples, "ENOUGH_CROPS", 5)
    path = tmp_path / "site.gallery"
    cli("index", path, crops / "p1")
    assert "passerby adapt" not in cli.err
    cli("index", path, crops)
    assert "passerby adapt" in cli.err
    assert cli.json("info", path)["worth_adapting"]
    with Gallery(path, other_model) as gallery:  # which has no weights
        gallery.reindex()
    assert not cli.json("info", path)["worth_adapting"]
