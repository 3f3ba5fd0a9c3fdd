"""No slip of the hand, and no change behind the page's back, loses work or misleads."""

import re
from itertools import combinations

import pytest
from playwright.sync_api import expect
from reviewing import (
    TOKEN,
    agree_to_erase,
    confirmed,
    first_match,
    marks,
    press,
    settle,
    start_from,
)

from passerby.datasets.drawn import draw_crop


def each(page, selector, script):
    return page.locator(selector).evaluate_all(f"(all) => all.map((one) => {script})")


def places(page, selector):
    return each(page, selector, "one.getBoundingClientRect().toJSON()")


def test_erasing_takes_a_deliberate_act_and_shows_the_picture(page, served):
    page.dblclick("#erase-2")
    picture = page.locator("#view-2 img").get_attribute("src")
    expect(page.locator("#question img")).to_have_attribute("src", picture)
    # Wherever the second half of a double click lands, and whatever key is held.
    for target in ("#question label", "#question .danger"):
        box = page.locator(target).bounding_box()
        page.mouse.move(box["x"] + 8, box["y"] + 8)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
    expect(page.locator("#question .danger")).to_be_disabled()
    press(page, "Cancel")
    for key in ("Enter", "Enter", "Enter", "Escape"):
        page.keyboard.press(key)
    settle(page)
    assert len(served) == 10
    for key in ("Enter", "Shift+Tab", "Space", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".card[data-id='2']")).to_have_text("Erased")
    assert (served.get(2), len(served)) == ([], 9)


def test_each_question_gets_its_own_answer(page, served):
    page.click("#erase-8")
    # The next question opens before the browser has reported the first one closed.
    page.evaluate(
        """() => new Promise((reported) => {
            document.querySelector("#question").addEventListener("close", () => reported());
            document.querySelector("#question button").click();
            document.querySelector("#erase-7").click();
        })"""
    )
    agree_to_erase(page)
    expect(page.locator(".gone")).to_have_count(1)
    assert [found.id for found in served.get([7, 8])] == [8]


@pytest.mark.parametrize("width", [1100, 375])
def test_a_double_click_is_one_mark_and_moves_nothing(page, served, width):
    page.set_viewport_size({"width": width, "height": 600})
    start_from(page, 1)
    for button in ("#confirm-8", "#reject-9"):
        page.locator(button).evaluate("(button) => button.scrollIntoView({ block: 'center' })")
        before = places(page, ".card"), each(page, ".card", "one.dataset.id")
        page.dblclick(button)
        settle(page)
        assert (places(page, ".card"), each(page, ".card", "one.dataset.id")) == before
        assert page.evaluate("scrollY") > 0
    assert marks(served) == [([1, 8], [9])]


def test_every_mark_can_be_undone(page, served):
    start_from(page, 1)
    for button in ("#reject-2", "#reject-3", "#confirm-4", "#reject-2", "#search"):
        page.click(button)
    expect(page.locator(".card")).to_have_count(7)
    assert marks(served) == [([1, 4], [3])]
    page.click("#rejections summary")
    for button in ("#undo-3", "#undo-4", "#search"):
        page.click(button)
    expect(page.locator(".card")).to_have_count(9)
    assert marks(served) == [([1], [])]
    page.click("#undo-1")
    confirmed(page, 0)
    assert marks(served) == []


def test_a_page_acts_only_on_the_gallery_that_it_loaded(page, served, serve):
    other = serve()
    page.click("#erase-2")
    agree_to_erase(page)
    expect(page.locator("#trouble")).to_contain_text("Another gallery")
    assert len(other) == len(served) == 10


def test_confirming_a_match_keeps_what_is_linked_to_it(page, files):
    page.set_input_files("#file", files.scene)
    press(page, "Person 1 from the left")
    expect(page.locator("#timeline .suggested")).to_have_count(2)
    page.click("#confirm-1")
    expect(page.locator("#bar-1")).to_have_class("confirmed")
    expect(page.locator("#bar-4")).to_have_class("suggested")


def test_the_timeline_does_not_depend_on_the_list(page, served):
    served.add([draw_crop(5, 1, shot) for shot in range(1, 8)], camera="yard")
    start_from(page, 8)
    person = {f"bar-{number}" for number in (8, *range(11, 18))}
    for top, cards in (("5", 5), ("200", 16)):
        page.select_option("#top", top)
        expect(page.locator(".card")).to_have_count(cards)
        assert set(each(page, "#timeline button", "one.id")) == person


def test_sightings_close_in_time_can_each_be_opened(page, served):
    served.add_person("Crowd", confirm=[1, 4, 5, 6, 7])
    press(page, "People")
    press(page, "Crowd 5 visits")
    confirmed(page, 5)
    bars = places(page, "#timeline button")
    assert min(min(bar["width"], bar["height"]) for bar in bars) >= 20
    for a, b in combinations(bars, 2):
        apart = a["right"] <= b["left"], b["right"] <= a["left"], a["bottom"] <= b["top"]
        assert any(apart)
    for number in (5, 6):
        page.click(f"#bar-{number}")
        expect(page.locator("#origin")).to_contain_text(f"sighting {number}")
        press(page, "Close")


def test_a_mark_that_was_erased_elsewhere_is_dropped_with_a_note(page, served):
    start_from(page, 1)
    page.click("#confirm-4")
    confirmed(page, 2)
    served.forget(4)
    press(page, "Search again")
    expect(page.locator("#note")).to_contain_text("Dropped 1 mark")
    expect(page.locator(".card .confirm")).to_have_count(8)
    served.forget(1)
    press(page, "Search again")
    expect(page.locator("#note")).to_contain_text("has been erased")
    expect(page.locator("#status")).to_contain_text("of 8 sightings")


def test_a_failed_search_clears_the_old_results_and_a_failed_mark_is_taken_back(page):
    start_from(page, 1)
    page.route("**/api/{search,people/mark}", lambda route: route.abort())
    page.click("#confirm-4")
    expect(page.locator("#note")).to_contain_text("The server does not answer")
    expect(page.locator("#confirm-4")).to_have_attribute("aria-pressed", "false")
    press(page, "Search again")
    expect(page.locator("#status")).to_contain_text("The server does not answer")
    expect(page.locator(".card")).to_have_count(0)


def test_picking_again_never_loses_work_unasked(page, served, files):
    page.set_input_files("#file", files.scene)
    press(page, "Person 1 from the left")
    page.click("#confirm-1")
    confirmed(page, 1)
    page.locator("#picture").hover(position={"x": 330, "y": 20})
    shown = page.locator("#picture").bounding_box()
    page.mouse.down()
    page.mouse.move(shown["x"] + 335, shown["y"] + 25)
    page.mouse.up()
    press(page, "Person 2 from the left")
    press(page, "Cancel")
    page.click("#view-2")
    press(page, "Pick someone in this frame")
    expect(page.locator("#found .box").first).to_be_focused()
    confirmed(page, 1)
    page.keyboard.press("Enter")
    press(page, "The same person")
    settle(page)
    confirmed(page, 1)
    page.locator("#found .box").last.click()
    press(page, "Someone new")
    confirmed(page, 0)
    assert marks(served) == [([1], [])]


def test_the_right_token_works_after_a_wrong_one_and_in_a_second_tab(tab, server, served):
    tab.goto(f"{server.url}#token=wrong")
    expect(tab.locator("#trouble")).to_contain_text("open the whole address")
    tab.goto(f"{server.url}#token={TOKEN}")
    expect(tab.locator(".card")).to_have_count(10)
    expect(tab.locator("#trouble")).to_be_hidden()
    with tab.context.new_page() as second:
        second.goto(server.url)
        expect(second.locator(".card")).to_have_count(10)


def test_a_date_means_that_day_and_filters_clear_at_once(page):
    page.fill("#since-day", "2026-03-03")
    expect(page.locator(".card")).to_have_count(6)
    page.fill("#since-day", "2026-03-02")
    page.fill("#until-day", "2026-03-02")
    expect(page.locator(".card")).to_have_count(4)
    page.select_option("#camera", "hall")
    expect(page.locator("#status")).to_contain_text("No sighting fits")
    press(page, "Clear")
    expect(page.locator(".card")).to_have_count(10)


def test_the_same_file_loads_again(page, files):
    for _ in range(2):
        page.set_input_files("#file", files.crop)
        first_match(page, 8)
        assert page.input_value("#file") == ""  # else a browser reports no change next time
        press(page, "New search")
        expect(page.locator("#list-title")).to_have_text("Sightings")


def test_an_empty_gallery_and_one_without_thumbnails_are_explained(
    tab, server, serve, files, tmp_path
):
    gallery = serve(tmp_path / "empty.gallery")
    tab.goto(f"{server.url}#token={TOKEN}")
    expect(tab.locator("#trouble")).to_contain_text("passerby index")
    gallery.add(files.crop, thumbnails=False)
    tab.reload()
    expect(tab.get_by_text("--no-thumbnails")).to_be_visible()
    tab.click("#view-1")
    expect(tab.locator("#screen canvas")).to_be_visible()


def test_results_come_into_view_at_phone_width(page, files):
    page.set_viewport_size({"width": 360, "height": 560})
    page.set_input_files("#file", files.scene)
    press(page, "Person 2 from the left")
    first_match(page, 2)
    expect(page.locator(".card").first).to_be_in_viewport(ratio=1)
    page.click("#confirm-2")
    press(page, "1 visit and report")
    expect(page.locator("#report")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_few_keys_pick_a_person_or_draw_a_box(page, files):
    page.set_input_files("#file", files.scene)
    expect(page.locator("#found .box").first).to_be_focused()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    first_match(page, 2)
    page.focus("#draw")
    for key in ("Enter", "4", "+", "+", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".card .confirm").first).to_have_id(re.compile("confirm-[14]"))


def test_bad_input_gets_plain_words(page, served, files):
    status, note = page.locator("#status"), page.locator("#note")
    page.set_input_files("#file", files.boxes)
    expect(note).to_contain_text("boxes.txt is not a picture that this browser can read. Choose")
    page.fill("#until-time", "09:00")
    expect(status).to_have_text("The “To” time needs a day too. Choose one, or press Clear.")
    page.fill("#until-day", "2026-01-01")
    page.fill("#since-day", "2026-02-01")
    expect(status).to_have_text("“From” is later than “To”. Change one of them.")
    press(page, "Clear")
    page.locator("#since-day").press_sequentially("03")
    page.focus("#camera")
    expect(status).to_contain_text("The “From” day is not complete")
    press(page, "Clear")
    served.add_person("Ann", confirm=2)
    start_from(page, 1)
    page.fill("#name", "ann")
    page.keyboard.press("Enter")
    expect(note).to_contain_text("Someone is already named 'Ann': choose another name.")
    expect(page.locator("#name")).to_have_value("Person 2")
