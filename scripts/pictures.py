"""Makes docs/pictures by following the tutorial. Run it as `python -m scripts.pictures`."""

import io
import shutil
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from passerby.cli import main
from scripts.pages import TUTORIAL, follow

FOLDER = TUTORIAL.with_name("pictures")


def run(*arguments: str) -> str:
    with redirect_stdout(io.TextIOWrapper(printed := io.BytesIO(), write_through=True)):
        assert main(arguments) == 0
        return printed.getvalue().decode()


def review(page: Page, address: str) -> None:
    """The tutorial's steps on the page."""
    page.goto(address)
    page.click("#start-3")
    page.click("#confirm-5")
    expect(page.locator("#confirmed li")).to_have_count(2)
    page.click("#reject-2")
    page.fill("#name", "Pink top")
    page.press("#name", "Enter")
    page.locator("#name").blur()
    page.evaluate("import('./store.js').then((store) => store.settled())")
    page.mouse.move(0, 0)
    page.evaluate("scrollTo(0, 0)")
    page.screenshot(path="page.png")


if __name__ == "__main__":
    expect.set_options(timeout=60_000)
    FOLDER.mkdir(exist_ok=True)
    with TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1220, "height": 660}, locale="en-GB")
        follow(TUTORIAL, run, partial(review, page))
        page.set_viewport_size({"width": 860, "height": 900})
        page.goto(Path("report.html").absolute().as_uri())
        page.screenshot(path="report.png")
        for name in ("people.png", "matches.png", "page.png", "report.png"):
            Image.open(name).convert("RGB").save(FOLDER / name, optimize=True)
