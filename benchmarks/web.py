"""The HTTP API and the page, from other processes on loopback."""

import shutil
import subprocess
import sys
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import av
import httpx
import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.common import like_real, real_vectors, timed
from benchmarks.gallery import fill
from passerby import Gallery
from passerby.datasets import read_dataset
from passerby.video.frames import VideoFile

HOUR = 3600
MARKS = 15
# Milliseconds from a click until the card is painted, and until the saved visits are.
MARK = """async (button) => {
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const store = await import("./store.js"), start = performance.now();
    button.click();
    await painted();
    const card = performance.now() - start;
    await store.settled();
    await painted();
    return [card, performance.now() - start];
}"""
PLAY = """(button) => new Promise((done) => {
    const start = performance.now();
    document.addEventListener("playing", () => done(performance.now() - start), { capture: true });
    button.click();
})"""


def main(data: Path, sightings: int = 100_000, video: Path | None = None) -> None:
    """Searches with real crops, marks in Chromium, and playback from the middle of an hour.

    Parameters
    ----------
    video
        A clip, which is repeated to make a file of an hour.
    """
    real = real_vectors(data)
    pictures = [
        b64encode(crop.path.read_bytes()).decode() for crop in read_dataset(data).query[:400]
    ]
    with tempfile.TemporaryDirectory() as folder:
        with Gallery(location := Path(folder, "web.gallery")) as gallery:
            vectors = like_real(real["gallery_vectors"], real["gallery_ids"], sightings, 0)
            fill(gallery, vectors, 0, sightings)
            if video:
                add_an_hour(gallery, video, Path(folder, f"hour{video.suffix}"))
        with serving(location) as address, sync_playwright() as playwright:
            searches(address, pictures)
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(address)
            marks(page)
            if video:
                playback(page, sightings + 1)


@contextmanager
def serving(location: Path) -> Iterator[str]:
    words = [sys.executable, "-m", "passerby", "serve", location, "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def add_an_hour(gallery: Gallery, clip: Path, hour: Path) -> None:
    """With one sighting of ten seconds, in the middle."""
    length = VideoFile(clip).duration
    with av.open(clip) as source, av.open(hour, "w") as target:
        stream = source.streams.video[0]
        copy, rate = target.add_stream_from_template(stream), float(stream.guessed_rate)
        for repeat in range(round(HOUR / length)):
            source.seek(0)
            shift = round(repeat * length / stream.time_base)
            for packet in filter(lambda packet: packet.size, source.demux(stream)):
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, copy
                target.mux(packet)
    frames = range(round(rate * HOUR / 2), round(rate * (HOUR / 2 + 10)))
    gallery.add_video(
        hour, np.array([(n, -1, 100, 100, 60, 160, 1) for n in frames]), camera="hour"
    )


def searches(address: str, pictures: list[str]) -> None:
    url, token = address.split("#token=")
    client = httpx.Client(
        base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60
    )

    def search(picture: str) -> tuple[float, httpx.Response]:
        return timed(lambda: client.post("api/search", json={"images": [{"data": picture}]}))

    for clients in (1, 20):
        with ThreadPoolExecutor(clients) as pool:
            seconds, answers = timed(lambda pool=pool: list(pool.map(search, pictures)))
        middle, slow = 1000 * np.percentile([wait for wait, _ in answers], [50, 99])
        errors = sum(answer.status_code != 200 for _, answer in answers)
        print(
            f"{clients} client(s): median {middle:.0f} ms, 99% {slow:.0f} ms, "
            f"{len(answers) / seconds:.0f} searches/s, {errors} errors"
        )


def marks(page: Page) -> None:
    page.click("#start-1")
    waits = [
        page.locator(".card .reject" if row % 3 == 2 else ".card .confirm").nth(row).evaluate(MARK)
        for row in range(MARKS)
    ]
    for what, column in zip(("card", "visits and timeline"), np.transpose(waits), strict=True):
        print(
            f"A mark, to the {what}: median {np.median(column):.0f} ms, most {max(column):.0f} ms"
        )


def playback(page: Page, sighting: int) -> None:
    page.click("#browse")
    page.select_option("#camera", "hour")
    for turn in ("first", "second", "third"):
        wait = page.locator(f"#view-{sighting}").evaluate(PLAY)
        print(f"Playback from the middle of an hour, {turn} time: {wait:.0f} ms")
        page.keyboard.press("Escape")
