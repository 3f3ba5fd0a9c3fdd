from fractions import Fraction

import av
import footage
import numpy as np
import pytest

from passerby import PasserbyError
from passerby.video.frames import Frame, VideoFile
from passerby.video.mot import MotFile, mot_lines


def test_an_empty_box_is_reported_and_the_others_stay_aligned(cli, tmp_path, clip, embedder):
    first, second = footage.boxes_at(1).values()
    rows = [first, (900, 10, 50, 100), second]
    (tmp_path / "b.txt").write_text(
        "\n".join(",".join(map(str, footage.mot_row(1, row))) for row in rows)
    )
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
    assert [boxes.xywh.tolist() for _, boxes in found] == [[], [[9.5, 19, 30, 60]]]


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
    rows = [footage.mot_row(frame, footage.boxes_at(frame)[1]) for frame in shown]
    np.savetxt(tmp_path / "b.txt", rows, "%d", ",")
    cli("index", tmp_path / "g", clip[0], "--detections", tmp_path / "b.txt")
    [person] = cli.json("link", tmp_path / "g", "--mot", tmp_path)
    assert [sighting["leaves"] for sighting in person["sightings"]] == [True, False]
    assert (
        np.loadtxt(tmp_path / "door.tracks.txt", delimiter=",")[:, 1].tolist()
        == [1] * 30 + [2] * 25
    )


def test_mot_text_fills_skipped_frames():
    assert (
        mot_lines([(4, [[1, 0, 0, 2, 2], [3, 4, 0, 2, 2]])])[1]
        == "2,4,3.0,1.0,2.0,2.0,1,-1,-1,-1\n"
    )


FRAMES = range(1, 21)
PERSON = [99, 59, 40, 100]


def written(folder, *rows, header=""):
    lines = [row.format(f=f, x=100 + 5 * f, x2=140 + 5 * f) for f in FRAMES for row in rows]
    (folder / "d.txt").write_text("\n".join([header, *lines]))
    return folder / "d.txt"


def first_boxes(boxes):
    [(_, found)] = boxes.detect([Frame.of(1, 0, np.zeros((1, 1, 3), np.uint8))])
    return found.xywh.tolist()


@pytest.mark.parametrize(
    ("header", "person", "other"),
    [
        ("", "{f},1,100,60,40,100,1,-4.1,2.5,0", "{f},2,9,9,90,40,0,3.3,1,0"),  # MOT15
        ("", "{f},1,100,60,40,100,1,7,12,0", ""),  # whole metres are no class
        ("", "{f},-1,100,60,40,100,-0.3", ""),  # MOT17's detections
        ("", "{f},1,100,60,40,100,1,1,0.8", "{f},2,9,9,90,40,1,2,1"),  # MOT16 to MOT20
        ("", "{f},1,100,60,40,100,1,2,0,1", "{f},2,9,9,90,40,1,4,0,0"),  # VisDrone
        ("", "{f},1,100,60,40,100,0.9,1,-1,-1", "{f},2,9,9,90,40,0.8,4,-1,-1"),
        ("", "{f},1,100,60,40,100,0.9,0,-1", "{f},2,9,9,90,40,0.8,1,-1"),  # a YOLO tracker
        ("", "{f},1,100,60,40,100,0.9,person", "{f},2,9,9,90,40,0.8,car"),
        ("", "{f},1,100,60,40,100", "{f},1,100,60,40,100"),
        ("", "{f},1,100,60,40,100", "{f},2,100,60,40,100"),
        ("", '{f},Ann,"100,0",60,40,100', ""),
        ("frame,id,x,y,w,h,class_id,confidence", "{f},1,100,60,40,100,0,.9", "{f},2,9,9,9,9,2,.9"),
        ("frame,id,x,y,w,h,label", "{f},1,100,60,40,100,Person", "{f},2,9,9,90,40,car"),
        ("frame,id,x,y,w,h,label", "{f},1,100,60,40,100,Ann", ""),
        ("frame,id,bb_left,bb_top,w,h,conf,x,y,z", "{f},1,100,60,40,100,1,3,4,0", ""),
        ("frame,id,x,y,w,h,use,class,seen", "{f},1,100,60,40,100,1,1,1", "{f},2,9,9,9,9,0,1,1"),
        ("frame,id,x,y,w,h,valid", "{f},1,100,60,40,100,1", "{f},2,9,9,90,40,0"),
        ("frame,id,x,y,w,h,occluded", "{f},1,100,60,40,100,0", ""),
        ("frame,class,x,y,w,h", "{f},0,100,60,40,100", "{f},2,9,9,90,40"),
        ("frame,label,x,y,w,h", "{f},7,100,60,40,100", ""),
        ("Bild;ID;links;oben;Breite;Höhe", "{f};1;100;60;40;100", ""),
        ("camera,id,frame,left,top,width,height", "7,1,{f},100,60,40,100", ""),
        ("x_min,y_min,x_max,y_max,class_name,frame", "99,59,139,159,person,{f}", "1,1,9,9,dog,{f}"),
        ("Frame,cx,cy,Width (px),Height (px)", "{f},119,109,40,100", ""),
    ],
)
def test_layouts_give_the_person_alone(tmp_path, clip, header, person, other):
    boxes = MotFile(written(tmp_path, person, other, header=header))
    boxes.check(VideoFile(clip[0]))
    assert (first_boxes(boxes), boxes.last_frame) == ([PERSON], 20)


def test_cvat_names_its_classes_beside_the_file(tmp_path):
    path = written(tmp_path, "{f},1,9,9,90,40,1,1,1.0", "{f},2,100,60,40,100,1,2,1.0")
    (tmp_path / "labels.txt").write_text("car\nperson\n")
    assert first_boxes(MotFile(path)) == [PERSON]
    (tmp_path / "labels.txt").write_text("car\nbus\n")
    with pytest.raises(PasserbyError, match="no people, only car, bus"):
        MotFile(path)


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("", ["{f} 1 300 100 340 200 -1 -1 -1 -1"], "corner"),
        ("", ["{f},1,100,20,140,120"], "corner"),  # inside the frame either way, but lying
        ("", ["{f},1,0.2,0.3,0.1,0.4"], "fractions"),
        ("", ["1,{f},1,{x},60,40,100", "1,{f},2,200,60,40,100"], "camera"),
        ("", ["1,1,{f},{x},30,40,100,-1,-1"], "camera"),
        ("", ["1,{f},{x},60,40,100"], "on top of each other"),
        ("", ["{f},1,100,60,40,100,0", "{f},2,9,9,90,40,2"], "class in column 7"),
        ("", ["{f},1,100,60,40,100,0,0.9"], "class in column 7"),
        ("", ["{f},1,100,60,40,100,0.9,2"], "no people"),
        ("", ["{f},1,100,60,40,100", "{f},2,1500,700,90,250"], "outside the 400×240"),
        ("", ["{f};1;1.250;60;40,5;100"], "'1.250', which may be thousands"),
        ("", ['{f},1,"1,250",60,40,100'], "thousands"),
        ("", ["10{f},1,100,60,40,100"], "ends before"),
        ("cam,frame,x,y,w,h", ["a,{f},100,60,40,100", "b,{f},9,9,40,100"], "2 cameras"),
        ("frame,id,x,y,w,h,zone", ["{f},1,100,60,40,100,0"], "'zone' as column 7"),
        ("id,frame,a,b,c,d", ["1,{f},{x},60,40,100"], "'id' as column 1"),
    ],
)
def test_what_would_be_misread_is_refused_by_name(tmp_path, clip, header, rows, message):
    with pytest.raises(PasserbyError, match=message):
        MotFile(written(tmp_path, *rows, header=header)).check(VideoFile(clip[0]))


def test_boxes_may_run_past_the_edge_and_the_end(tmp_path, clip):
    rows = ["{f},1,-20,150,60,160", "{f}0,2,370,-30,60,160", "{f},3,10,20,90,200"]
    boxes = MotFile(written(tmp_path, *rows))
    boxes.check(VideoFile(clip[0]))
    assert first_boxes(boxes) == [[-21, 149, 60, 160], [9, 19, 90, 200]]


def test_an_array_means_what_its_file_means(tmp_path):
    path = written(tmp_path, "{f},1,100,60,40,100,1,1,1", "{f},2,9,9,90,40,1,3,1")
    array = np.loadtxt(path, delimiter=",")
    assert first_boxes(MotFile(array.astype(int))) == [PERSON]
    assert (
        MotFile(array).fingerprint == MotFile(path).fingerprint == "20085e6eeaede61d"
    )  # as in 0.2.0
    array[3, 4] = np.nan
    for bad, message in (
        (array, "row 3, column 5"),
        (array[:, :4], "shape"),
        (array[:0], "no box"),
    ):
        with pytest.raises(PasserbyError, match=message):
            MotFile(bad)


def test_mot_text_is_in_stored_pixels_both_ways(tmp_path):
    video = footage.write_video(tmp_path / "a.mp4", [footage.picture_at(1)], aspect=Fraction(2))
    boxes = MotFile(written(tmp_path, "{f},1,100,60,40,100"))
    [(frame, found)] = boxes.detect(VideoFile(video).frames())
    assert found.xywh.tolist() == [[198, 59, 80, 100]]
    [line] = mot_lines([(1, [[1, *found.xywh[0]]])], frame.stretch)
    assert line.startswith("1,1,100.0,60.0,40.0,100.0,")


def test_mot_text_for_stretched_video_is_in_the_stored_pixels(cli, tmp_path, clip):
    with av.open(video := tmp_path / "wide.mkv", "w") as container:
        stream = container.add_stream("mpeg4", footage.FPS, width=400, height=240)
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        container.mux(
            [*stream.encode(av.VideoFrame.from_image(footage.picture_at(1))), *stream.encode()]
        )
    (tmp_path / "b.txt").write_text("1,-1,11,43,64,128\n")
    cli("index", tmp_path / "g", video, "--detections", tmp_path / "b.txt")
    [person] = cli.json("link", tmp_path / "g", "--mot", tmp_path)
    assert person["sightings"][0]["box"] == [15, 42, 96, 128]
    assert (tmp_path / "wide.tracks.txt").read_text().startswith("1,1,11.0,43.0,64.0,128.0,")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,499,158,31,75,0.9\n2,497,158,31,75,0.8\n", "boxes of one pixel"),
        ("frame,xmin,ymin,xmax,ymax,object_type\n1,10,10,90,50,car\n", "no (people|person)"),
    ],
)
def test_a_missing_id_column_and_things_are_not_taken_for_people(tmp_path, text, message):
    (tmp_path / "d.txt").write_text(text)
    with pytest.raises(PasserbyError, match=message):
        MotFile(tmp_path / "d.txt")
