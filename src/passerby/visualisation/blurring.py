"""A frame that shows one person: their box drawn, and other people blurred."""

from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw

BOX_COLOUR = "#ffd400"
MARGIN = (0.2, 0.1)  # of a box's width and height, on each side: boxes cut off hair and hands
CELLS = (3, 5)  # across and down a blurred person, so a head is less than one

Box = Sequence[float]


def single_out(picture: Image.Image, subject: Box | None, blurred: Iterable[Box]) -> None:
    """Blur these boxes in place, but for what lies in the subject's box, and outline that."""
    corners = _corners(subject, picture.size) if subject else None
    kept = picture.crop(corners) if corners else None
    for box in blurred:
        if region := _corners(box, picture.size, MARGIN):
            part = picture.crop(region)
            coarse = part.resize(CELLS, Image.Resampling.BOX)
            picture.paste(coarse.resize(part.size, Image.Resampling.BILINEAR), region)
    if corners and kept:
        picture.paste(kept, corners)
        line = max(2, round(max(picture.size) / 400))
        left, top, right, bottom = corners
        outline = left - line, top - line, right + line - 1, bottom + line - 1
        ImageDraw.Draw(picture).rectangle(outline, outline=BOX_COLOUR, width=line)


def _corners(
    box: Box, size: tuple[int, int], margin: tuple[float, float] = (0, 0)
) -> tuple[int, int, int, int] | None:
    left, top, width, height = box
    across, down = margin[0] * width, margin[1] * height
    x0, x1 = max(round(left - across), 0), min(round(left + width + across), size[0])
    y0, y1 = max(round(top - down), 0), min(round(top + height + down), size[1])
    return (x0, y0, x1, y1) if x1 > x0 and y1 > y0 else None
