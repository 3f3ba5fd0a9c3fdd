from urllib.parse import unquote

import pytest

from passerby.core.addresses import is_url, parse_address
from passerby.core.errors import PasserbyError


@pytest.mark.parametrize(
    "password", ["secret", "se@cret", "se/cret", "se#cret", "s@e/c#r?e:t", "12/34", "50% x", "é@"]
)
def test_a_password_may_be_pasted_as_it_is(password):
    address = parse_address(f" RTSP://admin:{password}@10.0.0.5:8554/live/1\n")
    assert (address.host, address.port, address.path) == ("10.0.0.5", 8554, "/live/1")
    assert unquote(address.login) == f"admin:{password}@"
    assert (address.name, address.camera) == ("rtsp://10.0.0.5:8554/live/1", "10.0.0.5:8554/live/1")
    assert "admin" not in repr(address)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("nvr", "nvr"),
        ("[::1]:554/a/", "[::1]:554/a"),
        ("u:se%40cret@nvr/Streaming/Channels/101", "nvr/Streaming/Channels/101"),
        (
            "u:secret@nvr/cam/realmonitor?channel=2&subtype=0",
            "nvr/cam/realmonitor?channel=2&subtype=0",
        ),
        ("nvr/live?user=u&password=secret&channel=3", "nvr/live?channel=3"),
        ("nvr/live?pwd=se/cret@secret", "nvr/live"),
        ("u:p@10.0.0.5:554/live?key=secret@secret", "10.0.0.5:554/live"),
        ("nvr/user=admin_password=secret_channel=1_stream=0.sdp", "nvr?channel=1&stream=0"),
        ("nvr/a/user=admin&password=se/cret&channel=1", "nvr/a?channel=1"),
        ("nvr/a;token=secret", "nvr"),
        ("nvr/a?c2VjcmV0", "nvr/a"),
        ("u:secret@nvr/u/secret/live", "nvr/u/-/live"),
        ("nvr/h264Preview_01_main", "nvr/h264Preview_01_main"),
    ],
)
def test_names_tell_cameras_apart_and_hold_no_secret(url, name):
    assert parse_address(f"rtsp://{url}").name == f"rtsp://{name}"


def test_a_key_in_the_path_is_replaced_by_its_hash():
    names = {parse_address(f"rtsps://nvr/5nPr7RCmueGTKMP{n}?enableSrtp").name for n in "78"}
    assert len(names) == 2
    assert not any("RCmue" in name for name in names)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://u:secret@nvr/video", "must begin with rtsp://"),
        ("rtsp://u:secret/live", "no host and port"),
        ("rtsp://u:secret@nvr:99999/live", "no host and port"),
        ("rtsp://u:secret@", "no host and port"),
        ("rtsp://u:a@secret.b/c@nvr/live", "two ways"),
        ("rtsp://u:a@secret?b=c@nvr/live", "two ways"),
        ("rtsp://u:secret@nvr/live@main", "two ways"),
        ("rtsp://nvr/secret\r\nHeader: 1", "one line"),
        ("rtsp://nvr/" + "secret" * 200, "1,000 characters"),
    ],
)
def test_a_wrong_address_is_explained_and_not_repeated(url, cause):
    assert is_url(url)
    with pytest.raises(PasserbyError, match=cause) as raised:
        parse_address(url)
    assert "secret" not in str(raised.value)


def test_paths_are_not_urls():
    assert not any(map(is_url, ["door.mp4", "C://videos", "a/rtsp://b"]))
