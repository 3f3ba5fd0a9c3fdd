"""Saved people, in both stores."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from passerby import Gallery, PasserbyError
from passerby.core.errors import StorageError
from passerby.datasets.drawn import draw_crop
from passerby.video import passages

NAME = "Zoë Quixote"


def marks(gallery):
    return {person.name: (person.confirmed, person.rejected) for person in gallery.people()}


def on_disk(gallery, text):
    path = Path(gallery.name)
    return any(text.encode() in file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def test_a_person_is_saved_changed_and_searched_for(gallery, location, embedder, crops):
    gallery.add(crops)
    gallery.add_person(NAME, confirm=1, reject=[2, 9])
    assert gallery.add_person(confirm=4).name == "Person 2"
    gallery.mark(" zoe\u0308 quixote ", confirm=2, clear=9, reject=8)
    with Gallery(location, embedder) as again:
        assert marks(again) == {NAME: ([1, 2], [8]), "Person 2": ([4], [])}
        assert again.search(person=NAME) == again.search(sighting=[1, 2], reject=8)
        assert again.find(person=NAME) == [1, 2]
    for mistake, words in (
        (lambda: gallery.add_person("person 2", 5), "already named"),
        (lambda: gallery.rename_person(NAME, "PERSON 2"), "already named"),
        (lambda: gallery.add_person(" ", 5), "1 to 200"),
        (lambda: gallery.add_person("Empty"), "needs a sighting"),
        (lambda: gallery.mark(NAME, confirm=99), "no sighting 99"),
        (lambda: gallery.mark(NAME, confirm=3, reject=3), "both"),
        (lambda: gallery.mark("Nobody", confirm=3), "Nobody in the gallery"),
    ):
        with pytest.raises(PasserbyError, match=words):
            mistake()
    gallery.rename_person(NAME, "Red coat")
    gallery.mark("Person 2", clear=4)
    assert marks(gallery) == {"Red coat": ([1, 2], [8])}
    gallery.remove_person("Red coat")
    assert (gallery.people(), len(gallery), gallery.check().faults) == ([], 9, [])


def test_a_name_goes_with_the_last_confirmed_sighting(gallery, crops):
    gallery.add(crops)
    gallery.add_person(NAME, confirm=[1, 2], reject=[4, 5])
    gallery.add_person("Only rejected", reject=7)
    gallery.forget([1, 4])
    assert marks(gallery)[NAME] == ([2], [5])
    assert (gallery.forget(person=NAME), gallery.forget(person="Only rejected")) == (1, 0)
    assert (gallery.people(), gallery.find()) == ([], [3, 5, 6, 7, 8, 9])


@pytest.mark.parametrize("how", ["forget", "remove", "rename", "undo", "expire"])
def test_a_name_leaves_the_file(site, crops, advance, how):
    site.add(crops)
    site.retention = "30d"
    site.add_person(NAME, confirm=1)
    for turn in range(40):  # other records come and go around it
        site.add_person(f"Other {turn} " + "x" * 150, confirm=9)
        site.mark(NAME, **{"clear" if turn % 2 else "reject": 5})
    assert on_disk(site, NAME)
    {
        "forget": lambda: site.forget(person=NAME),
        "remove": lambda: site.remove_person(NAME),
        "rename": lambda: site.rename_person(NAME, "Someone"),
        "undo": lambda: site.mark(NAME, clear=1),
        "expire": lambda: advance(31),
    }[how]()
    assert NAME not in marks(site)
    assert not on_disk(site, NAME)


def test_retention_reaches_people(gallery, advance):
    gallery.add(draw_crop(1), time="20d")
    gallery.add(draw_crop(2))
    gallery.add_person("Old", confirm=1, reject=2)
    gallery.add_person("Both", confirm=[1, 2])
    gallery.retention = "30d"
    advance(11)
    assert marks(gallery) == {"Both": ([2], [])}


def test_marks_follow_tracks_that_are_split_and_joined(
    gallery, video, boxes, shifted_boxes, monkeypatch
):
    gallery.add_video(video, boxes)
    [first] = [s.id for s in gallery.get(gallery.find()) if s.track[0][:2] == [1, 10]]
    gallery.add_person(NAME, confirm=first)

    def confirmed():
        return gallery.get(gallery.person(NAME).confirmed)

    with monkeypatch.context() as patch:
        patch.setattr(passages, "RECORDED", passages.Pace(longest=1.9))
        gallery.add_video(video, shifted_boxes, replace=True)
    long, short = confirmed()
    assert (long.track[0][0], short.track[-1][0]) == (1, 29)
    gallery.mark(NAME, clear=long.id)  # the one whose id the joined track will take
    gallery.add_video(video, boxes, replace=True)
    assert [(s.id, len(s.track)) for s in confirmed()] == [(long.id, 30)]


def test_marks_follow_a_replaced_vector(gallery):
    vectors = np.eye(2, gallery.embedder.dimensions)
    gallery.add_vectors(vectors, ["a", "b"], fingerprint=gallery.fingerprint)
    gallery.add_person(NAME, confirm=1, reject=2)
    gallery.add_vectors(vectors[:1], ["a"], fingerprint=gallery.fingerprint)
    assert marks(gallery) == {NAME: ([3], [2])}


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE passerby_people_records SET body = CAST(body || 'x' AS BLOB) WHERE record = 1",
        "DELETE FROM passerby_people WHERE id = 1",
    ],
)
def test_a_damaged_person_is_noticed(site, crops, damage):
    site.add(crops)
    site.add_person(NAME, confirm=1)
    site.add_person("Sound", confirm=4)
    with closing(sqlite3.connect(site.name)) as connection:
        connection.executescript(damage)
    with pytest.raises(StorageError, match="passerby check"):
        site.people()
    assert site.check().faults == ["1 person(s) are damaged or missing"]
    assert site.check(repair=True).mended
    assert marks(site) == {"Sound": ([4], [])}


def test_browsing_is_in_order_of_time(gallery):
    for person, (camera, day) in enumerate([("a", 3), ("b", 1), ("a", 2)]):
        gallery.add(draw_crop(person), camera=camera, time=f"2026-01-0{day} 12:00")
    assert gallery.browse() == [2, 3, 1]
    assert gallery.browse(camera="a") == [3, 1]
    assert gallery.browse(until="2026-01-02") == [2, 3]


def test_the_commands_take_a_person(cli, site, crops):
    site.add(crops)
    site.add_person(NAME, confirm=[1, 2], reject=4)
    [result] = cli.json("search", "--person", NAME, "--in", site.name)
    assert result["query"] == NAME
    assert [match["id"] for match in result["matches"]] == [m.id for m in site.search(person=NAME)]
    assert NAME in cli("info", site.name)
    assert "need a gallery" in cli.error("search", "--person", NAME, "--in", crops)
    assert "Nobody" in cli.error("forget", site.name, "--person", "Ann", "--yes")
    assert cli.json("forget", site.name, "--person", NAME, "--yes")["sightings"] == [1, 2]
    assert cli.json("info", site.name)["people"] == []


def test_a_person_is_saved_and_changed_from_the_command_line(cli, site, crops):
    site.add(crops)
    saved = cli.json("person", site.name, NAME, "--confirm", 1, 2, "--reject", 4, 5)
    assert saved == {"id": 1, "name": NAME, "confirmed": [1, 2], "rejected": [4, 5]}
    assert "new person" in cli.err
    cli("person", site.name, NAME.upper(), "--confirm", 3, "--clear", 1, 5)
    cli("person", site.name, NAME, "--rename", "Red coat")
    assert marks(site) == {"Red coat": ([2, 3], [4])}
    assert "confirmed  2 3" in cli("person", site.name, "red coat")
    for words, message in (
        (["Ann"], "Nobody"),
        (["Ann", "--confirm", 1, "--clear", 2], "Nobody"),
        (["Ann", "--confirm", 99], "no sighting 99"),
        (["Red coat", "--confirm", 1, "--remove"], "one thing"),
    ):
        assert message in cli.error("person", site.name, *words)
    cli("person", site.name, "Red coat", "--remove")
    assert (marks(site), len(site), on_disk(site, "Red coat")) == ({}, 9, False)


def test_several_ids_may_follow_one_option_and_a_name_may_follow_them(cli, site, crops):
    site.add(crops)
    results = cli.json("search", "--sighting", 3, 5, crops / "p1/0.png", "--in", site.name)
    assert len(results) == 3
    assert cli.json("forget", "--sighting", 3, 5, 6, site.name, "--yes")["sightings"] == [3, 5, 6]
