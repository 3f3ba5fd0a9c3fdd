"""The rank sheet: each query beside its best matches."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from PIL import Image, ImageDraw, ImageFont

from passerby.core.errors import UnreadableImageError
from passerby.core.images import ImageLike, load_crop

Verdict = Literal["right", "wrong", "unknown"]

CROP = (160, 80)
FRAME, GAP, CAPTION, HEADER = 4, 10, 32, 34
CELL = (CROP[0] + 2 * FRAME + CAPTION + GAP, CROP[1] + 2 * FRAME + GAP)
QUERY_GAP, LINE = 18, 13
MAX_ROWS, MAX_COLUMNS = 100, 50
COLOURS = {"right": "#1a9850", "wrong": "#d73027", "unknown": "#b8b8b8"}
WORDS = {"right": "same", "wrong": "other", "unknown": ""}  # for readers who cannot tell the hues


class Tile(NamedTuple):
    image: ImageLike | None
    name: str
    caption: str
    verdict: Verdict = "unknown"
    notes: tuple[str, ...] = ()  # further lines


def rank_sheet(rows: Sequence[Sequence[Tile]]) -> Image.Image:
    """Each row is a query followed by its matches."""
    title = "Candidates to check by eye, best first. ? is below the threshold."
    if any(tile.verdict != "unknown" for row in rows for tile in row):
        title += " By file name, green is the same person and red another."
    return tile_sheet(rows, title, QUERY_GAP)


def tile_sheet(rows: Sequence[Sequence[Tile]], title: str, first_gap: int = 0) -> Image.Image:
    font, small = ImageFont.load_default(13), ImageFont.load_default(10)
    width = max(first_gap + max(map(len, rows)) * CELL[1], round(font.getlength(title)) + GAP)
    height = CELL[0] + LINE * max(len(tile.notes) for tiles in rows for tile in tiles)
    sheet = Image.new("RGB", (GAP + width, HEADER + len(rows) * height), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((GAP, GAP), title, "#333333", font)
    for row, tiles in enumerate(rows):
        for column, tile in enumerate(tiles):
            left, top = (
                GAP + column * CELL[1] + (first_gap if column else 0),
                HEADER + row * height,
            )
            right, bottom = left + CROP[1] + 2 * FRAME, top + CROP[0] + 2 * FRAME
            draw.rectangle(
                (left, top, right - 1, bottom - 1),
                COLOURS[tile.verdict] if column or not first_gap else "#222222",
            )
            sheet.paste(thumbnail(tile.image), (left + FRAME, top + FRAME))
            draw.text((left, bottom + 2), f"{tile.caption} {WORDS[tile.verdict]}", "#111111", font)
            for line, text in enumerate((*tile.notes, tile.name)):
                place = left, bottom + 18 + line * LINE
                draw.text(place, fitted(text, small, CELL[1] - 4), "#666666", small)
    return sheet


def fitted(text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int) -> str:
    text = "".join(character if character.isprintable() else "?" for character in text[:60])
    while font.getlength(text) > width:
        text = text.removesuffix("…")[:-1] + "…"
    return text


def thumbnail(image: ImageLike | None) -> Image.Image:
    if image is not None:
        with suppress(UnreadableImageError):
            return Image.fromarray(load_crop(image, CROP))
    blank = Image.new("RGB", CROP[::-1], "#eeeeee")
    ImageDraw.Draw(blank).text((CROP[1] / 2, CROP[0] / 2), "no picture", "#666666", anchor="mm")
    return blank
