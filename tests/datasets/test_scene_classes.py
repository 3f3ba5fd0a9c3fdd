from PIL import Image

from passerby.datasets.scenes import read_scenes


def test_men_and_women_are_people_in_a_yolo_folder(tmp_path):
    for split in ("train", "val"):
        (tmp_path / split).mkdir()
        Image.new("RGB", (64, 64)).save(tmp_path / split / "a.png")
        (tmp_path / split / "a.txt").write_text(
            "".join(f"{n} .5 .5 .2 .{n + 1}\n" for n in range(3))
        )
    (tmp_path / "classes.txt").write_text("Man\ncar\nwoman\n")
    [scene] = read_scenes(tmp_path, 0.1).train
    assert len(scene.boxes) == 2
