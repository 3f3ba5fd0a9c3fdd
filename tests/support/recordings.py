"""A recording as it was while it was still being written."""

import av


def first_frames(path, count):
    """The bytes of a transport stream up to the end of this many frames."""
    with av.open(path) as container:
        starts = [packet.pos for packet in container.demux(video=0) if packet.size]
    return path.read_bytes()[: starts[count]]
