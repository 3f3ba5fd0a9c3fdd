from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passerby import PasserbyError
from passerby.datasets import read_dataset
from passerby.datasets.names import parse_name
from passerby.datasets.reading import training_pictures


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def labels(crops):
    return [(crop.person, crop.camera) for crop in crops]


def test_market_with_its_traps(tmp_path):
    touch(
        tmp_path / "2024_c1" / "Market",
        "bounding_box_train/0002_c12s1_000451_03.jpg",
        "bounding_box_train/Thumbs.db",
        "bounding_box_train/._0002_c12s1_000451_03.jpg",
        "query/1488_c1s6_023021_00.jpg.jpg",
        "bounding_box_test/-1_c1s1_000401_03.jpg",
        "bounding_box_test/0000_c2s1_000151_01.JPG",
        "gt_bbox/1488_c1s6_023046_00.jpg",
        "../__MACOSX/Market/bounding_box_train/._x.jpg",
    )
    data = read_dataset(tmp_path / "2024_c1")
    assert labels(data.train) == [("0002", "12")]
    assert labels(data.query) == labels(data.multi_query) == [("1488", "1")]
    assert (labels(data.gallery), data.junk) == ([("0000", "2")], 1)
    assert "1 junk" in data.summary()


def test_cuhk03_np_asks_which_version(tmp_path):
    for version in ("detected", "labeled"):
        touch(tmp_path / version, "bounding_box_train/0001_c1_1.png", "query/0003_c2_26.png")
    assert labels(read_dataset(tmp_path / "labeled").query) == [("0003", "2")]
    with pytest.raises(PasserbyError, match=r"detected or .*labeled"):
        read_dataset(tmp_path)


def test_veri(tmp_path):
    touch(tmp_path, *(f"image_{s}/0030_c018_00049745_0.jpg" for s in ("train", "query", "test")))
    assert labels(read_dataset(tmp_path).gallery) == [("0030", "18")]


@pytest.mark.parametrize("folders", [("train", "test"), ("mask_train_v2", "mask_test_v2")])
def test_msmt(tmp_path, folders):
    name = "0000/0000_000_{:02d}_0303morning_0008_0.jpg".format
    for camera, split in enumerate(("train", "val", "query", "gallery"), start=12):
        touch(tmp_path / folders[camera > 13], name(camera))
        (tmp_path / f"list_{split}.txt").write_text(f"{name(camera)} 0\r\n\r\n")
    data = read_dataset(tmp_path)
    assert labels(data.train) == [("0", "12"), ("0", "13")]
    assert labels(data.query + data.gallery) == [("0", "14"), ("0", "15")]
    assert all(crop.path.exists() for crop in data.train + data.query)
    assert not data.shares_ids


def test_a_folder_for_each_person_is_split_by_identity(tmp_path):
    names = [f"{person}/{shot}.png" for person in [*"abcdefghi", "Zoë"] for shot in (1, 2)]
    data = read_dataset(touch(tmp_path / "one", *names, ".DS_Store", "a/desktop.ini"))
    trained, tested = ({crop.person for crop in crops} for crops in (data.train, data.query))
    assert (len(trained), len(tested), trained & tested) == (8, 2, set())
    assert labels(read_dataset(touch(tmp_path / "two/inner", *names).parent).query) == labels(
        data.query
    )
    assert len(read_dataset(tmp_path / "one", holdout=1).query) == 20
    assert len(read_dataset(tmp_path / "one", holdout=0).train) == 20


def test_split_folders_are_not_mistaken_for_people(tmp_path):
    data = read_dataset(touch(tmp_path, "train/a/1.jpg", "query/b/1.jpg", "gallery/b/2.jpg"))
    assert [labels(s) for s in (data.train, data.gallery)] == [[("a", None)], [("b", None)]]


def test_other_split_names_are_read_and_a_stray_folder_is_named(tmp_path):
    data = read_dataset(
        touch(tmp_path, "zip/Train/a/1.jpg", "zip/valid/b/1.jpg", "zip/test/c/2.jpg")
    )
    assert [labels(s) for s in (data.train, data.gallery)] == [[("a", None)], [("c", None)]]
    assert training_pictures(tmp_path) == [data.train[0].path]
    with pytest.raises(PasserbyError, match="also extra"):
        read_dataset(touch(tmp_path, "zip/extra/1.jpg"))


def test_a_picture_without_a_person_is_named(tmp_path):
    with pytest.raises(PasserbyError, match=r"who .*loose.jpg"):
        read_dataset(touch(tmp_path, "a/1.jpg", "b/1.jpg", "loose.jpg"))


@pytest.mark.parametrize(
    "text",
    [
        "path,person,camera\ni/a.jpg,7,door\ni/b.jpg,Zoë,hall\n",
        "\ufeffPath;Person ID;Camera\r\ni\\a.jpg;7,0;door\r\n;;\r\ni\\b.jpg;Zoë;hall\r\n",
        'sep=,\nCrops\n\ncamera, file, person, note\ndoor, "i/a.jpg",7.0\nhall ,i/b.jpg,Zoë\n',
        "id\tpath\tperson\tcamera\n1\ti/a.jpg\t7\tdoor\n1\ti/a.jpg\t7\tdoor\n2\ti/b.jpg\tZoë\thall",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    touch(tmp_path, "i/a.jpg", "i/b.jpg")
    (tmp_path / "crops.csv").write_bytes(text.encode())
    for path in (tmp_path / "crops.csv", tmp_path):
        assert labels(read_dataset(path).train) == [("7", "door"), ("Zoë", "hall")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,1", "no header"),
        ("path,person", "no rows"),
        ("path,person\na.jpg,", "line 2 has no person"),
        ("path,person\nc.jpg,1", r"line 2: .*c.jpg does not exist"),
        ("path,person\na.jpg,Smith, Jo", "line 2 has more cells"),
        ("path,person\na.jpg,1\na.jpg,2", "line 3 contradicts line 2"),
        ("path,person\na.jpg,Al\nb.jpg,al", "both 'Al' and 'al'"),
        ("path,person\na.jpg,Nan\nb.jpg,#N/A", "line 3 has #N/A, which marks a missing person"),
        ("path,person,camera\na.jpg,1,NaN", "missing camera"),
        ("path,person\na.jpg,1.23E+11", "lost digits"),
        ("path,person,split\na.jpg,1,trian", "trian"),
        ("path,person\na.jpg,Zoë", "CSV UTF-8"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, text, message):
    (touch(tmp_path, "a.jpg", "b.jpg") / "crops.csv").write_bytes(text.encode("cp1252"))
    with pytest.raises(PasserbyError, match=message):
        read_dataset(tmp_path / "crops.csv")


@settings(derandomize=True)
@given(st.integers(0, 99_999), st.integers(1, 999), st.sampled_from(["s1_000001_00.jpg", "_5.png"]))
def test_only_a_files_own_name_is_parsed(person, camera, ending):
    crop = parse_name(Path("0009_c7", f"{person:04d}_c{camera}{ending}"))
    assert (crop.person, crop.camera) == (f"{person:04d}", str(camera))
    assert parse_name(Path("0009_c7", f"photo{ending}")) is None
