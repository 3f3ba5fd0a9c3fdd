"""A tree of cameras, splits and people is read rightly, or refused by name."""

from itertools import product

import pytest

from passerby import PasserbyError
from passerby.datasets import read_dataset
from passerby.datasets.drawn import draw_crop
from passerby.visualisation.saving import save_picture

PLACES = ("door", "hall", "yard")


def lay_out(root, pattern, people=range(1, 13), shots=2):
    """Empty files, and the person and camera of each."""
    truth = {}
    for p, c, s in product(people, range(1, 4), range(shots)):
        n = (p * 10 + c) * shots + s
        path = root / pattern.format(p=p, c=c, s=s, n=n, place=PLACES[c - 1], letter="_abc"[c])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        truth[path] = p, c
    return truth


def agrees(read, true):
    """Whether two labellings make the same groups."""
    return len(set(read)) == len(set(true)) == len(set(zip(read, true, strict=True)))


@pytest.mark.parametrize(
    ("pattern", "has_cameras"),
    [
        ("cam{c}/{p:04d}/{s}.jpg", True),
        ("Camera {c}/person{p:03d}/{s}.jpg", True),
        ("cam_{letter}/{p:03d}_{s}.bmp", True),
        ("cam{letter}/person_{p:04d}.png", True),
        ("c{c}/{p}/track{n}/{s}.jpg", True),
        ("{place}/{p}/{s}.jpg", True),
        ("{place}/{p:04d}_{s}.jpg", True),
        ("{place}/{p:04d}_c{c}s1_{s}.jpg", True),
        ("{c}/{p:04d}_c{c}s1_{s}.jpg", True),
        ("day{s}/{p:04d}_c{c}s1_{s}.jpg", True),
        ("images/{p:04d}_c{c}s1_{s}.jpg", True),
        ("{p}/cam{c}/{s}.jpg", True),
        ("{p:04d}C{c}T0001F00{s}.jpg", True),
        ("{p:04d}/{p:04d}C{c}T0001F00{s}.jpg", True),
        ("name{p}/{n:04d}_c{c}s1_{p}.jpg", None),
        ("{p}/{place}/{s}.jpg", False),
        ("{p}/{n}/{s}.jpg", False),
        ("{p}/{c:02d}_{s}.png", False),
        ("{p}/{n:06d}_0.png", False),
        ("{p}/IMG_{n}.png", False),
    ],
)
def test_usual_trees(tmp_path, pattern, has_cameras):
    truth = lay_out(tmp_path, pattern, shots=1 if has_cameras is None else 2)
    crops = read_dataset(tmp_path, holdout=0).train
    people, cameras = zip(*(truth[crop.path] for crop in crops), strict=True)
    assert len(crops) == len(truth)
    assert agrees([crop.person for crop in crops], people)
    assert agrees([crop.camera for crop in crops], cameras) == (has_cameras is not False)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train_all", "test"),
        ("bbox_train", "bbox_test"),
        ("Training Set", "testset"),
        ("train", "val/all_imgs"),
    ],
)
@pytest.mark.parametrize("inside", ["{p}/{n}.jpg", "cam{c}/{p}/{s}.jpg"])
def test_split_names(tmp_path, train, test, inside):
    lay_out(tmp_path, f"{train}/{inside}", [1, 2, 3])
    lay_out(tmp_path, f"{test}/{inside}", [4, 5])
    data = read_dataset(tmp_path)
    assert {crop.person for crop in data.train} == {"1", "2", "3"}
    assert {crop.person for crop in data.query + data.gallery} == {"4", "5"}


def test_query_and_gallery_inside_the_test_split(tmp_path):
    for split, people in {
        "train": [1],
        "val/all": [2, 3],
        "val/query": [2],
        "val/gallery": [2, 3],
    }.items():
        lay_out(tmp_path, split + "/{p}/{n}.jpg", people)
    data = read_dataset(tmp_path)
    assert [*map(len, (data.train, data.query, data.gallery))] == [6, 6, 12]


def test_train_all_stands_for_train_and_val(tmp_path):
    splits = {"train_all": [1, 2], "train": [1], "val": [2], "query": [3], "gallery": [3]}
    for split, people in (splits | {"multi-query": [3]}).items():
        lay_out(tmp_path, split + "/{p}/{n}.jpg", people)
    data = read_dataset(tmp_path)
    assert [*map(len, (data.train, data.query, data.gallery, data.multi_query))] == [12, 6, 6, 6]


@pytest.mark.parametrize(
    ("pattern", "people", "message"),
    [
        ("cam{c}/{n}.jpg", 12, "Cannot tell who"),
        ("cam{c}/frame_{n}.jpg", 12, "Cannot tell who"),
        ("2027-01-0{c}/{n}.jpg", 12, "named like days"),
        ("seq{c}/{p}/{s}.jpg", 12, r"\(seq1, seq2, seq3\) may not be people"),
        ("{place}/{p}/{s}.jpg", 5, "repeat the same names"),
        ("{place}/{c}{p}/{s}.jpg", 12, "each holds many folders"),
        ("{place}/{n}.jpg", 130, "too few and too large"),
        ("{place}/{n:04d}_c1s1_0.jpg", 12, "several people"),
        ("train_{place}/{p}/{s}.jpg", 2, "for one split"),
    ],
)
def test_what_may_not_be_people_is_refused(tmp_path, pattern, people, message):
    lay_out(tmp_path, pattern, range(1, people + 1))
    with pytest.raises(PasserbyError, match=message):
        read_dataset(tmp_path)


def test_people_may_have_names_like_other_things(tmp_path):
    names = ["Val", "Cam", "Test Subject", "Dev", "Day", "alice"]
    for name in names:
        lay_out(tmp_path, name + "/{n}.jpg", [1])
    save_picture(draw_crop(1), tmp_path / "sheet.png")
    assert {crop.person for crop in read_dataset(tmp_path, 0).train} == set(names)


@pytest.mark.parametrize(
    "pattern",
    ["{p:04d}_c{c}s1_{s}.jpg", "{p:04d}/{p:04d}C{c}T1F{s}.jpg", "test/{p:04d}_c{c}_{s}.jpg"],
)
def test_distractors_are_only_in_the_gallery(tmp_path, pattern):
    lay_out(tmp_path, pattern, range(7))
    data = read_dataset(tmp_path, 0.5)
    assert "0000" not in {crop.person for crop in data.train + data.query}
    assert sum(crop.person == "0000" for crop in data.gallery) == 6
    assert "6 distractors" in data.summary()


@pytest.mark.parametrize("pattern", ["{p:04d}/{n}.jpg", "{p:04d}_00{s}_0{c}_0303noon_0.jpg"])
def test_id_zero_is_a_person_under_other_names(tmp_path, pattern):
    lay_out(tmp_path, pattern, range(4))
    assert "0000" in {crop.person for crop in read_dataset(tmp_path, 1).query}


@pytest.mark.parametrize("test", ["bounding_box_test", "gallery"])
def test_a_sheet_among_the_data_is_passed_over(tmp_path, test):
    truth = lay_out(tmp_path, test + "/{p:04d}_c{c}_{s}.jpg")
    for folder in (test, "results"):
        save_picture(draw_crop(1), tmp_path / folder / "sheet.png")
    assert len(read_dataset(tmp_path).gallery) == len(truth)


def test_junk_in_mars_is_left_out(tmp_path):
    lay_out(tmp_path, "bbox_test/{p:04d}/{p:04d}C{c}T0001F00{s}.jpg", [1, 2])
    lay_out(tmp_path, "bbox_test/00-1/00-1C{c}T0001F00{s}.jpg", [1])
    data = read_dataset(tmp_path)
    assert (len(data.gallery), data.junk) == (12, 6)


@pytest.mark.parametrize(
    "header",
    [
        "id,img_path,pid,camid,split",
        ",fname,pids,camids,subset",
        "id,Image Name,Subject ID,Camera No.,Partition",
        "id,image_file,person_name,cam_name,split",
    ],
)
def test_table_headers(tmp_path, header):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "t.csv").write_text(f"{header}\n0,a.jpg,7,2,Training\n")
    assert read_dataset(tmp_path / "t.csv", 0).train == [(tmp_path / "a.jpg", "7", "2")]
