"""From one frame to a report and a clip, and the other ways through the page."""

import shutil
from functools import partial
from pathlib import Path

import av
import footage
import pytest
from firefox import running_firefox
from playwright.sync_api import expect
from reviewing import (
    MARKUP,
    TOKEN,
    agree_to_erase,
    confirmed,
    first_match,
    index,
    marks,
    press,
    start_from,
    upload,
)

from passerby.datasets.drawn import draw_crop


def saved(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return Path(download.value.path())


def from_a_frame_to_a_report_and_a_clip(page, saved, server, gallery, files):
    def wait_for(selector, condition=""):
        page.wait_for_function(f"() => document.querySelector('{selector}'){condition}")

    page.goto(f"{server.url}#token={TOKEN}")
    wait_for("#start-10")
    page.set_input_files("#file", files.scene)
    page.click("#found .box:first-child")
    page.click("#confirm-1")
    wait_for("#undo-1")
    page.click("#suggested-confirm-4")
    wait_for("#undo-4")
    page.fill("#name", MARKUP)
    page.click("#reject-3")
    wait_for("#undo-3")
    assert (gallery.person(MARKUP).confirmed, gallery.person(MARKUP).rejected) == ([1, 4], [3])

    page.click("#bar-4")
    wait_for("video", "?.currentTime > 0.2")
    wait_for("video", f".videoWidth === {footage.SIZE[0]}")
    with av.open(saved("#save-clip")) as clip:
        assert clip.streams.video[0].frames == 25
    page.click("#viewer form button")
    page.click("#report")
    report = saved("#question .primary").read_text("utf-8")
    assert report.count("Confirmed by the reviewer") == 2
    assert "Other people are blurred" in report


def test_the_main_path_in_chromium_on_each_store(tab, server, serve, location, files):
    index(gallery := serve(location), files)
    from_a_frame_to_a_report_and_a_clip(tab, partial(saved, tab), server, gallery, files)


def test_the_main_path_in_firefox(server, served, files, tmp_path):
    if not (program := shutil.which("firefox-esr")):
        pytest.skip("no firefox-esr on the PATH")
    with running_firefox(program, tmp_path) as firefox:
        from_a_frame_to_a_report_and_a_clip(firefox, firefox.saved, server, served, files)


def test_a_person_found_by_browsing_is_resumed_renamed_and_erased(page, served):
    page.select_option("#top", "5")
    press(page, "Later")
    expect(page.locator("#status")).to_have_text("6 to 10 of 10 sightings, earliest first.")
    start_from(page, 8)
    page.reload()
    expect(page.locator("#name")).to_have_value("Person 1")
    press(page, "New search")
    expect(page.locator(".card .where").first).to_have_text(f"{MARKUP} · <b>{MARKUP}")

    served.add(draw_crop(5, 1, 1), camera="yard")
    served.rename_person("Person 1", MARKUP)
    press(page, "People")
    press(page, f"{MARKUP} 1 visit")
    first_match(page, 11)
    served.rename_person(MARKUP, "Renamed elsewhere")
    page.click("#confirm-11")
    confirmed(page, 2)
    expect(page.locator("#name")).to_have_value("Renamed elsewhere")
    press(page, "Erase this person")
    expect(page.locator("#question img")).to_have_count(2)
    agree_to_erase(page)
    expect(page.locator("#summary")).to_contain_text("9 sightings")
    assert (served.people(), served.get([8, 11])) == ([], [])


def test_a_name_can_be_removed_alone(page, served):
    start_from(page, 1)
    press(page, "Remove the name and marks")
    agree_to_erase(page)
    expect(page.locator("#list-title")).to_have_text("Sightings")
    assert (served.people(), len(served)) == ([], 10)


def test_a_read_only_gallery_is_reviewed_without_saving(tab, server, served):
    served.transactions.store.read_only = True
    tab.goto(f"{server.url}#token={TOKEN}")
    start_from(tab, 1)
    tab.click("#confirm-4")
    confirmed(tab, 2)
    expect(tab.locator("#saved")).to_contain_text("not saved")
    press(tab, "New search")
    press(tab, "Cancel")
    press(tab, "Report")
    assert (
        saved(tab, "#question .primary").read_text("utf-8").count("Confirmed by the reviewer") == 2
    )
    assert marks(served) == []


def test_a_source_that_is_gone_leaves_the_stored_picture(page, served, files, tmp_path):
    served.add_video(
        video := footage.write_video(tmp_path / "gone.avi", codec="mjpeg", pixels="yuvj420p"),
        files.boxes,
    )
    video.unlink()
    page.reload()
    page.click("#view-11")
    expect(page.locator("#viewer-note")).to_contain_text("gone.avi has moved or changed")
    expect(page.locator("#screen img")).to_be_visible()
    expect(page.locator("#save-clip")).to_be_disabled()


def test_a_box_is_drawn_in_an_enlarged_picture(page, files):
    page.set_input_files("#file", files.scene)
    expect(page.locator("#found .box")).to_have_count(2)
    usual = page.locator("#picture").bounding_box()
    press(page, "Enlarge")
    shown, (left, top, width, height) = (
        page.locator("#picture").bounding_box(),
        footage.boxes_at(3)[2],
    )
    assert shown["width"] > 1.3 * usual["width"]
    scale = shown["width"] / footage.SIZE[0]
    page.mouse.move(shown["x"] + scale * (left + 2), shown["y"] + scale * (top + 5))
    page.mouse.down()
    page.mouse.move(shown["x"] + scale * (left + width), shown["y"] + scale * (top + height))
    page.mouse.up()
    first_match(page, 2)
    expect(page.locator("#own-box")).to_have_class("box chosen")


@pytest.mark.parametrize(
    "event", ["ClipboardEvent('paste', {clipboardData})", "DragEvent('drop', {dataTransfer})"]
)
def test_paste_and_drop(page, event):
    page.evaluate(
        """(data) => {
            const dataTransfer = new DataTransfer(), clipboardData = dataTransfer;
            const bytes = Uint8Array.from(atob(data), (c) => c.charCodeAt());
            dataTransfer.items.add(new File([bytes], "a.png"));
            document.dispatchEvent(new EVENT);
        }""".replace("EVENT", event),
        upload(draw_crop(5))["data"],
    )
    first_match(page, 8)
