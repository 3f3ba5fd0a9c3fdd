"""The page keeps to its own person, and to what is not yet saved."""

from playwright.sync_api import expect
from reviewing import TOKEN, agree_to_erase, confirmed, marks, press, settle, start_from

from passerby.datasets.drawn import draw_crop


def test_the_page_keeps_to_its_person_when_another_gets_their_name(page, served):
    def pass_the_name_on(to, sighting):
        name = page.input_value("#name")
        served.rename_person(name, to)
        served.add_person(name, confirm=sighting)

    start_from(page, 1)
    pass_the_name_on("Ann", 2)
    page.click("#confirm-4")
    settle(page)
    assert marks(served) == [([1, 4], []), ([2], [])]

    page.click("#report")
    page.locator("#question").get_by_label("Blur other people").uncheck()
    pass_the_name_on("Bea", 3)
    with page.expect_download() as report:
        press(page, "Save report")
    assert report.value.suggested_filename == "Bea.html"
    assert "2 confirmed visits" in report.value.path().read_text("utf-8")

    pass_the_name_on("Cy", 5)
    page.fill("#name", "Di")
    page.keyboard.press("Enter")
    settle(page)
    assert served.person("Di").confirmed == [1, 4]

    page.click("#remove-person")
    expect(page.locator("#question")).to_be_visible()
    pass_the_name_on("Ed", 6)
    agree_to_erase(page)
    settle(page)
    assert marks(served) == [([n], []) for n in (2, 3, 5, 6)]


def test_a_person_is_not_called_erased_while_their_name_stays(page, served):
    start_from(page, 1)
    page.click("#erase-person")
    expect(page.locator("#question img")).to_have_count(1)
    served.mark("Person 1", confirm=4)
    agree_to_erase(page)
    expect(page.locator("#note")).to_contain_text("Nothing was erased")
    assert len(served) == 10
    page.click("#erase-person")
    expect(page.locator("#question img")).to_have_count(2)
    agree_to_erase(page)
    expect(page.locator("#note")).to_contain_text("are erased")
    assert (len(served), served.people()) == (8, [])


def test_a_search_brings_new_cameras_into_the_filter(page, served):
    served.add(draw_crop(9), camera="yard")
    start_from(page, 1)
    assert "yard" in page.locator("#camera option").all_inner_texts()
    assert page.inner_text("#summary").startswith("11 sightings")


def asks_before_leaving(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def test_a_reload_asks_while_a_name_is_being_typed(page):
    start_from(page, 1)
    page.fill("#name", "Ann")
    assert asks_before_leaving(page)
    page.keyboard.press("Enter")
    settle(page)
    assert not asks_before_leaving(page)


def test_a_saved_person_can_be_marked_in_a_read_only_gallery(tab, server, served):
    served.add_person("Ann", confirm=1)
    served.transactions.store.read_only = True
    tab.goto(f"{server.url}#token={TOKEN}")
    press(tab, "People")
    tab.click("#people-list button")
    confirmed(tab, 1)
    assert not asks_before_leaving(tab)
    tab.click("#confirm-4")
    settle(tab)
    assert tab.locator("#confirmed li").count() == 2
    assert marks(served) == [([1], [])]
    assert asks_before_leaving(tab)


def test_a_likeness_of_nothing_has_no_sign(page):
    def barely_below_zero(route):
        match = route.fetch().json()["matches"][0]
        route.fulfill(json={"matches": [match | {"likeness": -0.001}]})

    page.route("**/api/search", barely_below_zero)
    start_from(page, 1)
    expect(page.locator(".score strong")).to_have_text("0.00")
