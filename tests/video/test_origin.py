import time
from datetime import UTC, datetime

import pytest

from passerby.core.errors import PasserbyError
from passerby.video.origin import infer_origin
from passerby.video.path_times import parse_zone

NINE = "2027-01-04 09:00:00"
ZONE = parse_zone("+02:00")


def read(path, zone=ZONE, **options):
    origin = infer_origin(f"/mnt/{path}", zone, **options)
    if origin.start is None:
        return origin.camera, None
    return origin.camera, str(datetime.fromtimestamp(origin.start, zone).replace(tzinfo=None))


@pytest.mark.parametrize(
    ("path", "camera", "start"),
    [
        ("rec/door/20270104_090000.mp4", "door", NINE),
        ("rec/door_2027-01-04_09-00-00.mp4", "door", NINE),
        ("door/MDAlarm_20270104-090000.jpg", "door", NINE),
        ("door/2027年01月04日09时00分00秒.jpg", "door", NINE),
        ("rec/ch01_20270104090000.mp4", "ch01", NINE),
        ("rec/2027-01-04/09/door/00.00.mp4", "door", NINE),  # Frigate
        ("rec/2027-01/04/09/back_yard/12.34.mp4", "back_yard", "2027-01-04 09:12:34"),
        ("rec/2027-01-04/09/1/00.00.mp4", "1", NINE),
        ("clips/door-1799046000.250000-kqzmwp.jpg", "door", f"{NINE}.250000"),
        (
            "ftp/192.168.1.64_01_20270104090000500_MOTION_DETECTION.jpg",
            "192.168.1.64_01",
            f"{NINE}.500000",
        ),
        ("3J07C6F/2027-01-04/001/dav/09/09.00.00-09.05.00[M][0@0][0].dav", "3J07C6F/001", NINE),
        ("3J07C6F/2027-01-04/002/jpg/09/00/00[M][0@0][0].jpg", "3J07C6F/002", NINE),  # Dahua
        ("door/2027-01-04/pic_001/09/09.00.00[M][0@0][0].jpg", "door", NINE),
        ("door/2027-01-04/001/jpg/09/00.00[M][0@0][0].jpg", "door/001", NINE),
        ("NVR_ch2_main_20270104090000_20270104091000.dav", "NVR_ch2_main", NINE),
        (
            "door/Mp4Record/2027-01-04/RecM02_DST20270104_090000_090034_0_800_033C820000_61B6F0.mp4",
            "door",
            NINE,
        ),
        ("ftp/2027/01/04/Porch_00_20270104090000.jpg", "Porch_00", NINE),  # Reolink
        (
            "sd/20270104_085900_857A_ACCC8EAF31F3/20270104_09/20270104_090000_5E30.mkv",
            "ACCC8EAF31F3",
            NINE,
        ),
        ("door/20270104_090000_BEEF.mkv", "door", NINE),
        ("Front Door - 1-14-2027, 9.00.00pm.mp4", "Front Door", "2027-01-14 21:00:00"),  # UniFi
        ("Front Door 14-01-2027 12.00.00 AM.mp4", "Front Door", "2027-01-14 00:00:00"),
        ("Gate Jan 4, 2027 at 9.00.00\u202fAM.mov", "Gate", NINE),
        ("Gate 04-January-2027 09h00m00s.mp4", "Gate", NINE),
        (
            "Gate 1-14-2027, 08.00.00 GMT+1 - 1-14-2027, 08.05.00 GMT+1.mp4",
            "Gate",
            "2027-01-14 09:00:00",
        ),
        ("New/Cam1.20270104_070000Z.mp4", "Cam1", NINE),
        ("Roof_Rear_2027-01-03T23_00_00-0800.mp4", "Roof_Rear", NINE),
        ("door/2027-01-04T07_00_00+00_00.mp4", "door", NINE),
        ("door/20270104T020000-0500.mp4", "door", NINE),
        ("door/20270104-090000-0500.mp4", "door", NINE),
        ("door/20270104_0900-1000.mp4", "door", NINE),
        ("door/2027-01-04_09-00-00-10-00-00.mp4", "door", NINE),
        ("videos/vZLeZUNbaG/hall/2027-01-04T09-00-00.mp4", "hall", NINE),  # Shinobi
        ("recordings/door/2027-01-04_09-00-00-250000.mp4", "door", f"{NINE}.250000"),  # MediaMTX
        ("motioneye/Camera1/2027-01-04/09-00-00.mp4", "Camera1", NINE),
        ("motioneye/2027/01/04/Corridor1_09-00-00.jpg", "Corridor1", NINE),
        ("2027-01-04/ch01_09_00_00.mp4", "ch01", NINE),
        ("2027-01-04/cam_1_09_00_00.mp4", "cam_1", NINE),
        ("cam1-2027-01-04/09-00-00.mp4", "cam1", NINE),
        ("2027-01-04/door/090000.mp4", "door", NINE),
        ("2027-01-04/door/09/00.00.mp4", "door", NINE),
        ("door/17-20270104090000-03.jpg", "door", NINE),  # motion
        ("Door/20270104AM/Door-20270104-090000-1799046000123-1.mp4", "Door", NINE),
        ("Door/20270104AM/20270104-090000.mp4", "Door", NINE),
        ("porch/record/20270104/09/00.mp4", "porch", NINE),  # Wyze
        ("porch/record/2027Y01M04D09H/00M00S60.mp4", "porch", NINE),  # Yi
        ("porch/20230104/record000/A230104_090000_090015.264", "porch", "2023-01-04 09:00:00"),
        ("porch/videos/1799046000-1799046013.mp4", "porch", NINE),  # Tapo
        ("Camera00/202701/20270104090000/20270104090000.mp4", "Camera00", NINE),  # Eufy
        ("20270104-090000-090500_192.168.1.11-CH2.avi", "192.168.1.11_CH2", NINE),
        (
            "SentryClips/2027-01-04_09-10-00/2027-01-04_09-00-00-left_repeater.mp4",
            "left_repeater",
            NINE,
        ),
        ("van/DCIM/Movie/2027_0104_090000_001F.MP4", "van", NINE),
        ("van/Record/20270104_090000_NR.mp4", "rear", NINE),
        ("phone/DCIM/Camera/VID_20270104_090000.mp4", "phone", NINE),
        ("rec/20270104_090000_loading bay 2.mp4", "loading bay 2", NINE),
        ("rec/20270104_090000_20270104_091000_door.mp4", "door", NINE),
        ("rec/site_20270104_090000_ch2.mp4", "site_ch2", NINE),
        ("rec/door_0017_20270104_090000_person.mp4", "door", NINE),
        ("rec/vehicle_gate_out_20270104_090000.mp4", "vehicle_gate_out", NINE),
        ("rec/cam_001_20270104_090000.mp4", "cam_001", NINE),
        ("rec/cam_01_02_2027_01_04_09_00_00.mp4", "cam_01_02", NINE),
        ("rec/门口_2027年1月4日 09-00-00.mp4", "门口", NINE),
        ("rec/2/20270104_090000.mp4", "2", NINE),
        ("rec/02/2027/01/04/09/20270104_090000.mp4", "02", NINE),
        ("recordings/2027-01-04/20270104_090000.mp4", "recordings", NINE),
        ("frames/door_20270104_090000", "door", NINE),
    ],
)
def test_a_recorders_path_gives_the_camera_and_the_start(path, camera, start):
    assert read(path) == (camera, start)


@pytest.mark.parametrize(
    ("path", "camera"),
    [
        ("site/door.mp4", "door"),
        ("site/Main entrance video.mp4", "Main entrance video"),
        ("site/MOT17-02.mp4", "MOT17-02"),
        ("site/cam_001.mp4", "cam_001"),
        ("site/room1001.mp4", "room1001"),
        ("site/door_0001.mp4", "door"),
        ("cam1/0001.mp4", "cam1"),
        ("cam2/clip1.mp4", "cam2"),
        ("door/clip.mp4", "door"),
        ("yard/videos/clip_0002.mp4", "yard"),
        ("yard/DCIM/100GOPRO/GOPR0001.MP4", "yard"),
        ("yard/hiv00012.mp4", "yard"),
        ("site/video1.mp4", "site/video1"),
        ("videos/2.mp4", "2"),
        ("home/alice/Videos/clip.mp4", "clip"),
        ("events/3/2027-01-04/473/473-video.mp4", "3"),  # ZoneMinder
        ("events/3/2027-01-04/12473/12473-video.mp4", "3"),
        ("2027-01-04/door.mp4", "door"),
        ("2027-01-04_09-00-00/door.mp4", "door"),
        ("backup-2027-01-04/door/09-00-00.mp4", "door"),
        ("2027-01-04/case/door/09-00-00.mp4", "door"),
        ("2027-01-04/door/000123.jpg", "door"),
        ("2027-01-04/door/0930.mp4", "door"),
        ("2027-01-04/door/12.mp4", "door/12"),
        ("2027-01-04/0001_c3s1_101051_00.jpg", "3"),
        ("door/1234567890.mp4", "door"),
        ("door/SN1700000123.mp4", "door"),
        ("door/00000000123000000.mp4", "door"),
    ],
)
def test_counters_and_distant_dates_give_no_time(path, camera):
    assert read(path) == (camera, None)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("door_04-01-2027_09-00-00", "day or the month first"),
        ("door_04012027_090000", "day or the month first"),
        ("door/04.01.2027/09-00-00", "day or the month first"),
        ("door_19700101_000312", "not set"),
        ("door_20270231_090000", "not in the calendar"),
        ("door_2027-01-04", "no time of day"),
        ("door_20270104_0007", "counter"),
    ],
)
def test_a_doubtful_time_is_not_guessed_and_is_no_part_of_the_camera(name, reason):
    origin = infer_origin(f"/mnt/{name}.mp4")
    assert (origin.camera, origin.start) == ("door", None)
    assert reason in origin.start_from


def test_it_says_where_each_was_read():
    origin = infer_origin("/mnt/2027-01-04/09/door/00.00.mp4", UTC)
    assert (origin.camera_from, origin.start_from) == ("its folder", "its folders and name, in UTC")
    origin = infer_origin("/mnt/door_20270104_090000.mp4")
    assert (origin.camera_from, origin.start_from) == ("its name", "its name, in local time")


def test_how_the_path_is_typed_does_not_matter(tmp_path, monkeypatch):
    folder = tmp_path / "2027-01-04" / "09" / "door"
    folder.mkdir(parents=True)
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(folder)
    paths = "00.10.mp4", "../door/./00.10.mp4", folder / "00.10.mp4", tmp_path / "link/00.10.mp4"
    (origin,) = {infer_origin(path) for path in paths}
    assert (origin.camera, origin.start) == ("door", datetime(2027, 1, 4, 9, 0, 10).timestamp())


@pytest.fixture(params=["given", "local"])
def berlin(request, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3" if request.param == "local" else "UTC")
        time.tzset()
        yield parse_zone("Europe/Berlin") if request.param == "given" else None
    time.tzset()


def test_the_repeated_and_the_missing_hour(berlin):
    def utc(name, near=None):
        start = infer_origin(f"/mnt/door_{name}.mp4", berlin, near).start
        return f"{datetime.fromtimestamp(start, UTC):%H:%M}"

    second = datetime(2026, 10, 25, 1, 30, tzinfo=UTC).timestamp()
    assert (utc("20260704_090000"), utc("20260104_090000")) == ("07:00", "08:00")
    assert utc("20261025_023000") == utc("20261025_023000", second - 3590) == "00:30"
    assert utc("20261025_023000", second + 10) == "01:30"
    assert utc("20261025_023000", second + 86_400) == "00:30"  # only the time of a copy
    assert utc("20260329_023000") == "01:30"


@pytest.mark.parametrize(
    ("text", "hours"),
    [("utc", 0), (" Asia/Tokyo", 9), ("+05:30", 5.5), ("-0800", -8), ("UTC+2", 2), ("−3", -3)],
)
def test_zones(text, hours):
    assert parse_zone(text).utcoffset(datetime(2027, 1, 4)).total_seconds() == hours * 3600


@pytest.mark.parametrize("text", ["", "Berlin", "Europe", "+25:00", "../zone", "a\0b", "x" * 999])
def test_a_wrong_zone_is_explained(text):
    with pytest.raises(PasserbyError, match="is not a time zone: write it like Europe/Berlin"):
        parse_zone(text)
