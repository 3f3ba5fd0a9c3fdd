import footage
import numpy as np
import pytest

from passerby import PasserbyError
from passerby.video.frames import Frame
from passerby.video.mot import MotFile, mot_lines


def test_an_empty_box_is_reported_and_the_others_stay_aligned(cli, tmp_path, clip, embedder):
    first, second = footage.boxes_at(1).values()
    rows = [first, (900, 10, 50, 100), second]
    (tmp_path / "b.txt").write_text("\n".join("1,-1,{},{},{},{}".format(*row) for row in rows))
    assert (
        cli.json("index", tmp_path / "g", clip[0], "--detections", tmp_path / "b.txt")["added"] == 2
    )
    assert "left out: 1" in cli.err
    [result] = cli.json(
        "search", clip[0], "--frame", 1, "--box", ",".join(map(str, second)), "--in", tmp_path / "g"
    )
    assert (result["matches"][0]["box"], result["matches"][0]["frame"]) == (list(second), 1)
    assert result["matches"][0]["score"] > 0.999


@pytest.mark.parametrize(
    "text",
    [
        "2,7,10.5,20,30,60,0.2,-1,-1,-1\n2,8,1,1,5,5,0,-1,-1,-1\n",
        "\ufeffframe;id;x;y;w;h\r\n2;-1;10,5;20;30;60;;\r\n;;;\r\n",
        "# boxes\n\n2 -1  10.5 20 30 60\n",
        '"2.0", 1, 10.5, 20, 30, 60, 1, 1, 0.8\n2,2,1,1,5,5,1,3,1\n',
    ],
)
def test_detection_files_as_people_save_them(tmp_path, text):
    (tmp_path / "d.txt").write_text(text)
    found = MotFile(tmp_path / "d.txt").detect(Frame(number, 0, None) for number in (1, 2))
    assert [boxes.xywh.tolist() for _, boxes in found] == [[], [[10.5, 20, 30, 60]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no boxes"),
        ("1,1,5,5", "line 1"),
        ("0,1,5,5,5,5", "from 1"),
        ("1,1,nan,5,5,5", "line 1"),
    ],
)
def test_bad_detection_files_name_the_cause(tmp_path, text, message):
    (tmp_path / "d.txt").write_text(text)
    with pytest.raises(PasserbyError, match=message):
        MotFile(tmp_path / "d.txt")


def test_a_mot_id_lasts_until_its_person_leaves_the_view(cli, tmp_path, clip):
    hidden, leaves, returns = (1, 1, 8), (1, 22, 30), (1, 46, 70)
    shown = [f for _, first, last in (hidden, leaves, returns) for f in range(first, last + 1)]
    rows = [(frame, -1, *footage.boxes_at(frame)[1]) for frame in shown]
    np.savetxt(tmp_path / "b.txt", rows, "%d", ",")
    cli("index", tmp_path / "g", clip[0], "--detections", tmp_path / "b.txt")
    [person] = cli.json("link", tmp_path / "g", "--mot", tmp_path)
    assert [sighting["leaves"] for sighting in person["sightings"]] == [False, True, False]
    assert (
        np.loadtxt(tmp_path / "door.tracks.txt", delimiter=",")[:, 1].tolist()
        == [1] * 17 + [2] * 25
    )


def test_mot_text_fills_skipped_frames():
    assert (
        mot_lines([(4, [[1, 0, 0, 2, 2], [3, 4, 0, 2, 2]])])[1]
        == "2,4,2.0,0.0,2.0,2.0,1,-1,-1,-1\n"
    )


@pytest.mark.parametrize(
    ("header", "culprit"), [("frame,id,x1,y1,x2,y2", "x2"), ("id,frame,left,top,w,h", "id")]
)
def test_a_header_that_shows_other_columns_is_refused(tmp_path, header, culprit):
    (path := tmp_path / "boxes.csv").write_text(f"{header}\n1,1,10,20,40,80\n")
    with pytest.raises(PasserbyError, match=f"line 1 has '{culprit}' as column"):
        MotFile(path)
    path.write_text("frame,id,bb_left,bb_top,w,h,conf,note\n1,1,10,20,40,80,1,checked\n")
    assert MotFile(path).last_frame == 1
