"""Learning a site's cameras, and judging and linking by what was learned."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from sites import unseen_site

from passerby import evaluate
from passerby.retrieval import people as linking
from passerby.retrieval import site as learning
from passerby.retrieval.calibration import pair_thresholds
from passerby.retrieval.in_memory import InMemory
from passerby.retrieval.linking import Span
from passerby.retrieval.matching import Person, search
from passerby.retrieval.people import Place, Track, link_people
from passerby.retrieval.similarity import unit_vectors


def learned(site, manifest=None):
    among = InMemory(site.vectors, site.cameras.tolist())
    return among, among.learn(manifest)


def mean_ap(vectors, site, **options):
    ids = {"query_ids": site.people, "gallery_ids": site.people}
    cameras = {"query_cameras": site.cameras, "gallery_cameras": site.cameras}
    return evaluate(vectors, vectors, **ids, **cameras, **options).map


@pytest.fixture(autouse=True)
def _made_up_people_count(monkeypatch):
    """These strangers are more alike than a real model's."""
    monkeypatch.setattr(learning, "UNCALIBRATED", 0.95)


def test_each_map_ranks_better_than_the_last():
    site = unseen_site(people=80, pose=3)
    found = learned(site)[1].site
    plain, first = (mean_ap(v, site) for v in (site.vectors, found.judging(site.vectors)))
    assert plain + 0.1 < first < mean_ap(site.vectors, site, as_gallery=True) - 0.1


@pytest.mark.parametrize("people", [0, 1, 7])
def test_a_few_people_teach_nothing_however_often_they_are_seen(people):
    site = unseen_site(cameras=1, shots=20, pose=0)
    assert learned(site.at(site.people < people))[1].site is None
    assert learned(site.at(site.people < 9))[1].site


def test_someone_in_view_all_day_weighs_as_one_person():
    site = unseen_site(shots=10)
    crowded = site.at(np.r_[np.arange(len(site.people)), np.zeros(1000, int)])
    usual, found = (learned(s)[1].site for s in (site, crowded))
    assert np.abs(found.means - usual.means).max() < 0.005


def test_a_busy_camera_does_not_crowd_the_others_out_of_the_sample():
    sample = learning.sample_rows([np.arange(100, 50_000), np.arange(100)])
    assert (len(set(sample)), (sample < 100).sum(), sample[-1]) == (learning.SAMPLE, 100, 49_999)


@pytest.mark.parametrize("camera", ["0", None])
def test_those_present_are_confident_and_those_absent_are_not(camera):
    site = unseen_site(pose=0.3)
    gallery = site.at((site.cameras == "1") & (site.people < 20) | (site.people >= 30))
    among, known = learned(gallery)
    for row in np.flatnonzero((site.cameras == "0") & (site.people < 30))[::3]:
        found = search(among, known, Person(site.vectors[row], camera), 1, also="confident")
        confident = {number for number, match in found.items() if match.confident}
        assert set(gallery.people[[*confident]]) == {site.people[row]} & {*gallery.people}
        assert all(m.confident == (m.likeness >= m.threshold) for m in found.values())


def test_a_look_alike_raises_the_threshold():
    site = unseen_site(shots=1)
    query, stranger = site.vectors[[0, 3]]
    thresholds = []
    for other in (stranger, stranger + 0.3 * (query - site.vectors[::2].mean(axis=0))):
        site.vectors[3] = unit_vectors([other])[0]
        match = search(*learned(site.at(slice(1, None))), Person(query, "0"), 5)[0]
        thresholds.append(match.threshold - match.likeness)
    assert thresholds[1] > thresholds[0] + 0.02


@pytest.mark.parametrize(
    ("shots", "odd", "confident"), [(6, 1, True), (6, 6, False), (1, 1, False)]
)
def test_one_odd_view_blocks_a_match_only_where_people_are_seen_once(shots, odd, confident):
    site = unseen_site(shots=shots, pose=0)
    query, means = site.vectors[0], [site.vectors[site.cameras == c].mean(axis=0) for c in "01"]
    match, stranger = (np.flatnonzero((site.people == n) & (site.cameras == "1")) for n in (0, 1))
    # Like the query in just the way in which the match is not.
    view = 2 * (query - means[0]) - (site.vectors[match[0]] - means[1])
    among, known = learned(site.at(slice(1, None)))
    assert search(among, known, Person(query, "0"), 99)[match[0] - 1].confident
    site.vectors[stranger[:odd]] = unit_vectors([means[1] + view])
    found = search(*learned(site.at(slice(1, None))), Person(query, "0"), 99)
    assert found[match[0] - 1].confident == confident


def test_the_count_of_confident_matches_goes_past_the_shortlist():
    site = unseen_site(cameras=1)
    site.vectors[1:3] = unit_vectors(site.vectors[1:3] + site.vectors[0])  # clear of the threshold
    site = site.at(np.r_[np.arange(len(site.people)), np.zeros(900, int)])
    found = search(*learned(site), Person(site.vectors[0], "0"), 1, also="confident")
    assert sum(match.confident for match in found.values()) == 903


def test_linking_finds_the_people_across_cameras():
    site = unseen_site()
    groups = link_people(learned(site)[1], site.vectors, site.cameras, [None] * len(site.people))
    assert len(set(zip(groups, site.people, strict=True))) == len(set(groups)) == 40


def test_a_camera_that_has_seen_one_person_does_not_hide_them():
    site = unseen_site(shots=10, pose=0)
    alone = (site.people == 0) & (site.cameras == "0")
    site.cameras[np.flatnonzero(alone)[1:]] = "2"  # a third camera, which is just like the first
    ranked = learned(site)[1].site.ranking(site.vectors)
    first, second = (ranked[(site.people == n) & (site.cameras == "1")] for n in (0, 1))
    own = ranked[(site.people == 1) & (site.cameras == "0")]
    assert (ranked[alone] @ first.T).mean() > (own @ second.T).mean() / 2


@pytest.mark.parametrize(("pose", "changed"), [(3, False), (1, True)])
def test_vectors_from_cameras_that_the_model_knows_change_only_by_sure_matches(pose, changed):
    site = unseen_site(pose=pose)
    home = site._replace(vectors=site.vectors.copy())
    for camera in "01":
        own = site.cameras == camera
        home.vectors[own] = unit_vectors(site.vectors[own] - site.vectors[own].mean(axis=0))
    ranked = learned(home)[1].site.ranking(home.vectors)
    assert (np.abs(ranked @ ranked.T - home.vectors @ home.vectors.T).max() > 0.02) == changed


def test_a_crowd_raises_the_levels_also_beyond_the_sample(monkeypatch):
    few, many = (unseen_site(people=count, cameras=1, shots=1, pose=0) for count in (100, 600))
    whole = learned(many)[1].site
    assert learned(few)[1].site.crowding == 0 < whole.crowding
    monkeypatch.setattr(learning, "SAMPLE", 100)
    assert learned(many)[1].site.crowding == pytest.approx(whole.crowding, rel=0.3)


def track(start, end, left=0):
    box = [left, 0, 40, 100]
    return Track(Span("clip", 10 * start, 10 * end), Place(start, box), Place(end, box))


@pytest.mark.parametrize(
    ("second", "joined"),
    [
        (track(11, 20), True),
        (track(11, 20, 400), False),
        (track(60, 70), False),
        (track(9, 20), False),
    ],
)
def test_a_doubtful_pair_joins_only_if_one_track_resumes_the_other(second, joined):
    site = unseen_site(people=200, cameras=1, shots=1, pose=0, dimensions=256)
    mean, known = site.vectors.mean(axis=0), learned(site)[1]
    first, other = site.vectors[:2] - mean
    vectors = unit_vectors([mean + first, mean + 0.32 * first + 0.95 * other])
    a, b = link_people(known, vectors, ["0", "0"], [track(0, 10), second])
    assert (a == b) == joined


def test_a_threshold_from_the_training_site_is_made_stricter(embedder):
    manifest, calibration = embedder.manifest, embedder.manifest.calibration
    measured_on = [manifest.training_data[0].name, "my site"]
    trained, own = (
        pair_thresholds(msgspec.structs.replace(manifest, calibration=changed))
        for changed in (msgspec.structs.replace(calibration, data=name) for name in measured_on)
    )
    assert trained.same > own.same == calibration.threshold > own.different
    one_site = msgspec.structs.replace(manifest, training_data=manifest.training_data[:1])
    assert pair_thresholds(one_site).same > trained.same


@pytest.mark.parametrize(("camera", "joined"), [("1", True), ("0", False)])
def test_a_link_within_a_camera_needs_more_than_one_across(monkeypatch, camera, joined):
    """Only one pair is judged a match, and it passes by one deviation."""
    site = unseen_site(shots=1, pose=0)
    site = site.at((site.people % 2 == site.cameras.astype(int)) | (site.people < 2))
    known, pair = learned(site)[1], [0, 2 + int(camera)]
    site.vectors[pair[1]] = unit_vectors([site.vectors[pair[1]] + site.vectors[0] / 2])[0]
    wanted = known.site.judging(site.vectors[pair]).sum(axis=0)

    def margins(found, query, candidates, rivals):
        ours = np.abs(query.vectors + candidates.vectors - wanted).max(axis=1) < 1e-4
        return np.where(ours, found.spread, -1)

    monkeypatch.setattr(linking, "margins", margins)
    monkeypatch.setattr(linking, "BEYOND_DOUBT", (99, 99))
    groups = link_people(known, site.vectors, site.cameras, [None] * len(site.people))
    assert (groups[pair[0]] == groups[pair[1]]) == joined


def test_a_camera_that_has_seen_few_people_is_trusted_no_more_than_an_unknown_one():
    site = unseen_site(shots=10, pose=0)
    site.cameras[:10] = "2"
    among, known = learned(site.at(slice(1, None)))
    assert known.site.familiar == {"0", "1"}
    trusting = known._replace(site=replace(known.site, familiar={"0", "1", "2"}))
    wary, usual = (search(among, k, Person(site.vectors[0], "2"), 1) for k in (known, trusting))
    [row] = wary
    assert wary[row].threshold > usual[row].threshold
