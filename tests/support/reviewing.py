"""The gallery that the page's tests use, and the steps that they share."""

import io
from base64 import b64encode

from playwright.sync_api import expect

from passerby.datasets.drawn import draw_crop

MARKUP = "<img src=x onerror=document.title='run'>"
TOKEN = "right"
PATIENCE = 60_000  # milliseconds, for a busy machine


def index(gallery, files):
    """Sightings 1 and 4 are one person, and 2 and 3 others. 5 to 10 are crops of people 2 to 7."""
    gallery.add_video(files.video, files.boxes, label=f"<b>{MARKUP}", time="2026-03-02T14:00Z")
    # In New York, this is late on the third.
    gallery.add([draw_crop(n) for n in range(2, 8)], camera="hall", time="2026-03-04T03:00Z")


def upload(picture, **fields):
    picture.save(encoded := io.BytesIO(), "PNG")
    return {"data": b64encode(encoded.getvalue()).decode(), **fields}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def first_match(page, number):
    expect(page.locator(".card .confirm").first).to_have_id(f"confirm-{number}")


def start_from(page, number):
    page.click(f"#start-{number}")
    expect(page.locator("#list-title")).to_have_text("Matches")


def confirmed(page, count):
    expect(page.locator("#confirmed li")).to_have_count(count)


def settle(page):
    """Waits for all that the page has begun, so that a test can say that nothing more happened."""
    page.evaluate("import('./store.js').then((store) => store.settled())")


def agree_to_erase(page):
    page.get_by_label("I understand").check()
    press(page, "Erase for good")


def marks(gallery):
    return [(person.confirmed, person.rejected) for person in gallery.people()]
