"""Numbering a video's key frames without decoding the frames between them.

A frame's number counts the frames that decode. Counting packets gives the same number only while
each packet makes one frame, so the count stops at the first packet that gives reason for doubt.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av

from passerby.video.clock import LONGEST_JUMP
from passerby.video.container import RAW, REORDERING, Packet, kind, open_video, packets

# Other codecs have packets that show nothing, such as VP8's hidden frames.
ONE_FRAME_A_PACKET = ("h264", "hevc", "mpeg4", "mpeg2video", "msmpeg4v3", "vp9", "av1", "mjpeg")
NOT_CODED = 19  # bytes; an MPEG-4 packet up to this size may only say "no change"
PROGRESSIVE = (0, 1)  # as a field order; an interlaced frame may take two packets


class KeyFrame(NamedTuple):
    packet: int  # its place in the file, from 0
    number: int
    stamp: int  # its presentation time, or its place if the stream is raw
    origin: int  # the same of the first frame


def stamped(stream: av.VideoStream) -> Iterator[Packet]:
    """The stream's packets. Those of a raw stream get their places as timestamps."""
    raw = kind(stream) in RAW
    for place, packet in enumerate(packets(stream)):
        if raw:
            packet.pts = packet.dts = place
        yield packet


def key_frames(path: Path) -> Iterator[KeyFrame]:
    """Of a video whose timestamps are in the order of presentation."""
    if (opening := _opening(path)) is None:
        return
    known, shown, origin = opening
    with open_video(path) as stream:
        decoder = stream.codec_context
        smallest = NOT_CODED if decoder.codec.canonical_name == "mpeg4" else 0
        longest = LONGEST_JUMP / float(stream.time_base)
        decoder.thread_count, decoder.skip_frame = 1, "ALL"  # it still checks the headers
        recent: list[int] = []
        key: KeyFrame | None = None
        for place, packet in enumerate(stamped(stream)):
            stamp, parses = packet.pts, _decoded(packet) is not None
            if stamp is None or stamp in recent:
                return
            if recent and not min(recent) < stamp < max(recent) + longest and place >= known:
                return
            if place >= known:
                if not parses or packet.is_corrupt or packet.is_discard or packet.size <= smallest:
                    return
                shown += 1
                if key and stamp < key.stamp:  # stored after the key frame, and shown before it
                    key = key._replace(number=key.number + 1)
                elif key:
                    yield key
                    key = None
                if packet.is_keyframe and stamp > max(recent):
                    key = KeyFrame(place, shown, stamp, origin)
            recent = [*recent[-REORDERING:], stamp]


def _opening(path: Path) -> tuple[int, int, int] | None:
    """The packets and frames of the first moments, and the first timestamp, found by decoding.

    A recording often begins with packets that show nothing, as it was cut between key frames.
    """
    with open_video(path) as stream:
        decoder = stream.codec_context
        if (
            decoder.codec.canonical_name not in ONE_FRAME_A_PACKET
            or decoder.field_order not in PROGRESSIVE
        ):
            return None
        decoder.thread_count = 1
        fed: list[int | None] = []
        shown: list[int | None] = []
        for packet in stamped(stream):
            fed.append(packet.pts)
            shown += [frame.pts for frame in _decoded(packet) or []]
            if len(shown) >= REORDERING // 2:
                break
        try:
            shown += [frame.pts for frame in decoder.decode(None)]
        except av.FFmpegError:
            return None
    stamps = [stamp for stamp in shown if stamp is not None]
    if not stamps or shown != sorted(set(stamps)) or not set(fed[-4:]) <= set(shown):
        return None
    return len(fed), len(shown), stamps[0]


def _decoded(packet: Packet) -> list[av.VideoFrame] | None:
    try:
        frames: list[av.VideoFrame] = packet.decode()
    except av.FFmpegError:
        return None
    return frames
