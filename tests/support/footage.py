"""Drawn footage with known boxes."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw

from passerby.datasets.drawn import draw_figure

SIZE, FPS = (400, 240), 10
# (person, first frame, last frame, left at the first, left at the last). 1 and 2 cross; 1 returns.
WALKS = [(1, 1, 30, 10, 320), (2, 1, 30, 330, 20), (3, 41, 70, 330, 200), (1, 46, 70, 10, 100)]


def boxes_at(frame, walks=WALKS):
    return {
        person: (round(float(np.interp(frame, (first, last), (a, b)))), 30 + 12 * person, 64, 128)
        for person, first, last, a, b in walks
        if first <= frame <= last
    }


def picture_at(frame, walks=WALKS):
    picture = Image.new("RGB", SIZE, (140, 142, 138))
    for person, box in boxes_at(frame, walks).items():
        draw_figure(ImageDraw.Draw(picture), person, box, np.sin(frame))
    return picture


def mot_row(frame, box, person=-1):
    """MOT counts pixels from 1."""
    left, top, width, height = box
    return frame, person, left + 1, top + 1, width, height, 1


def write_boxes(path, walks=WALKS):
    rows = [mot_row(f, box) for f in range(1, 71) for box in boxes_at(f, walks).values()]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def write_video(
    path,
    pictures=None,
    codec="mpeg4",
    pixels="yuv420p",
    times=None,
    rotation=0,
    metadata=(),
    mirrored=False,
    aspect=None,
    options=None,
    sound=0,
):
    """`times` are in frames, `options` are the encoder's, and `sound` is seconds of silence."""
    pictures = pictures or [picture_at(frame) for frame in range(1, 71)]
    with av.open(path, "w") as container:
        container.metadata.update(metadata)
        stream = container.add_stream(codec, FPS, options=options)
        encoder = stream.codec_context
        encoder.width, encoder.height = pictures[0].size
        encoder.pix_fmt, encoder.bit_rate = pixels, 2_000_000
        encoder.thread_count = 1  # the same bytes on any machine
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        if aspect:
            encoder.sample_aspect_ratio = aspect
        if sound:
            audio = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "f"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
        # Players take untagged HD video as BT.709.
        is_hd = pixels == "yuv420p" and (
            max(pictures[0].size) >= 1280 or min(pictures[0].size) > 576
        )
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_image(picture)
            if is_hd:
                frame = frame.reformat(format=pixels, dst_colorspace="ITU709")
            frame.pts, frame.time_base = times[index] if times else index, Fraction(1, FPS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            container.mux([*audio.encode(silence), *audio.encode()])
    return path
