"""Numbering a video's key frames without decoding the frames between them.

A frame's number counts the frames that decode. Counting packets gives the same number only while
each packet makes one frame, so the count stops at the first packet that gives reason for doubt.
Damage inside a packet whose headers are sound shows only in decoding, and is missed here.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av

from passerby.video.clock import LONGEST_JUMP
from passerby.video.container import REORDERING, START_CODE, Packet, kind, open_video, packets

# Other codecs have packets that show nothing, such as VP8's hidden frames.
ONE_FRAME_A_PACKET = ("h264", "hevc", "mpeg4", "mpeg2video", "msmpeg4v3", "vp9", "av1", "mjpeg")
NOT_CODED = 19  # bytes; an MPEG-4 packet up to this size may only say "no change"
PROGRESSIVE = (0, 1)  # as a field order; an interlaced frame may take two packets


class KeyFrame(NamedTuple):
    packet: int  # its place in the file, from 0
    number: int
    stamp: int  # its presentation time
    origin: int  # the same of the first frame


def key_frames(path: Path) -> Iterator[KeyFrame]:
    """Of a video whose timestamps are in the order of presentation."""
    if (opening := _opening(path)) is None:
        return
    known, shown, origin = opening
    with open_video(path) as stream:
        decoder = stream.codec_context
        codec = decoder.codec.canonical_name
        smallest = NOT_CODED if codec == "mpeg4" else 0
        # Outside MP4 and its kin, the packets of these codecs begin with a start code.
        marked = codec in ("h264", "hevc") and (decoder.extradata or b"")[:1] != b"\1"
        # A gap may be a lost frame, and HEVC's decoder drops the frames that refer to that one.
        gap = 1.5 / float(stream.guessed_rate or 25) if codec == "hevc" else LONGEST_JUMP
        longest, last = gap / float(stream.time_base), None
        decoder.thread_count, decoder.skip_frame = 1, "ALL"  # it still checks the headers
        # AVI's packets are timed by counting them, so only its index shows that one was lost.
        sizes = [entry.size for entry in stream.index_entries] if kind(stream) == "avi" else []
        recent: list[int] = []
        key: KeyFrame | None = None
        for place, packet in enumerate(packets(stream)):
            stamp, parses = packet.pts, _decoded(packet) is not None
            step = 1 if last is None or packet.dts is None else packet.dts - last
            last = packet.dts
            if stamp is None or stamp in recent or not 0 < step < longest:
                return
            if place >= known:
                if not parses or packet.is_corrupt or packet.is_discard or packet.size <= smallest:
                    return
                if marked and START_CODE not in bytes(memoryview(packet)[:4]):
                    return
                if place < len(sizes) and sizes[place] != packet.size:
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
        for packet in packets(stream):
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
