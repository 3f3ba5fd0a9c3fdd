"""The API and the page, against a real `passerby serve` on loopback."""

import io
import mimetypes
import shutil
import subprocess
import sys
import urllib.request
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import anyio
import footage
import httpx
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from passerby import Gallery
from passerby.datasets.drawn import draw_crop
from passerby.web.api import MAX_REQUEST_BYTES, make_app

MARKUP = "<img src=x onerror=document.title='run'>"


@pytest.fixture
def served(tmp_path, embedder):
    video, boxes = (
        footage.write_video(tmp_path / f"{MARKUP}.mp4"),
        footage.write_boxes(tmp_path / "b.txt"),
    )
    with Gallery(tmp_path / "site.gallery", embedder) as gallery:
        gallery.add_video(video, boxes, label=f"<b>{MARKUP}")
        gallery.add([draw_crop(person) for person in range(2, 8)], camera="hall")
        words = [sys.executable, "-m", "passerby", "serve", gallery.name, "--port", "0"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().strip()
                url, token = address.split("#token=")
                headers = {"Authorization": f"Bearer {token}"}
                with httpx.Client(
                    base_url=url, headers=headers, trust_env=False, timeout=60
                ) as client:
                    yield SimpleNamespace(
                        address=address, url=url, client=client, gallery=gallery, video=video
                    )
            finally:
                server.terminate()


def upload(picture, **fields):
    picture.save(encoded := io.BytesIO(), "PNG")
    return {"data": b64encode(encoded.getvalue()).decode(), **fields}


def test_search_frame_and_forget(served):
    client = served.client
    query = {"images": [upload(footage.picture_at(3), box=footage.boxes_at(3)[1])], "top": 3}
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda _: client.post("api/search", json=query).json(), range(40)))
    assert answers == answers[:1] * 40
    matches = answers[0]["matches"]
    assert {match["id"] for match in matches[:2]} == {1, 4}
    assert matches[0]["person"] == matches[1]["person"] != matches[2]["person"]
    assert Image.open(io.BytesIO(client.get("api/sightings/1/frame").content)).size == footage.SIZE
    assert client.post("api/forget", json={"sightings": [1]}).json() == {"erased": 1}
    assert "no sighting 1" in client.get("api/sightings/1/frame").json()["error"]
    assert client.get("api/gallery").json()["sightings"] == 9
    served.video.write_bytes(b"something private")
    assert "changed" in client.get("api/sightings/2/frame").json()["error"]


def test_guards(served):
    client, erase = served.client, {"sightings": [1]}
    assert served.url.startswith("http://127.0.0.1:")
    for headers, status in (
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "localhost.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ):
        assert client.post("api/forget", json=erase, headers=headers).status_code == status
        assert client.get("api/sightings/1/frame", headers=headers).status_code == status
    assert len(served.gallery) == 10
    chunks = (b" " * 1_000_000 for _ in range(MAX_REQUEST_BYTES // 1_000_000 + 1))
    assert client.post("api/search", content=chunks).status_code == 413
    for body in (
        {},
        {"images": [{"data": "AAAA"}]},
        {"images": [str(served.video)]},
        {"images": [upload(draw_crop(1), box=[500, 0, 9, 9])]},
        {"sightings": [10**30]},
        {"sightings": [1], "since": "soon"},
        {"sightings": [1], "top": 10_000},
    ):
        assert client.post("api/search", json=body).status_code == 400
    assert client.get("%2e%2e/api.py").status_code == 404
    assert client.get("").headers["cache-control"] == "no-store"


def test_a_client_that_sends_all_before_it_reads_gets_the_refusal(served):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for token, status in ((served.client.headers["Authorization"], 413), ("wrong", 401)):
        request = urllib.request.Request(
            f"{served.url}api/search", bytes(33_000_000), {"Authorization": token}
        )
        with pytest.raises(urllib.error.HTTPError) as refused:
            opener.open(request, timeout=60)
        with refused.value as answer:
            assert answer.status == status


def test_types_do_not_depend_on_the_windows_registry(site, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css", ".html"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")

    async def type_of(path):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(make_app(site, None))) as client:
            return (await client.get(f"http://localhost/{path}")).headers["content-type"]

    for path, kind in (("", "html"), ("page.js", "javascript"), ("page.css", "css")):
        assert anyio.run(type_of, path) == f"text/{kind}; charset=utf-8"


@pytest.fixture
def page(served):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, errors, requests = browser.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(served.address)
        expect(page.locator("#summary")).to_have_text("10 sightings, 2 cameras")
        yield page
        assert (errors, page.title()) == ([], "passerby")
        assert all(url.startswith((served.url, "data:")) for url in requests)
        assert "token" not in page.url


def test_from_upload_to_erasure_with_a_pointer(page, served, tmp_path):
    footage.picture_at(3).save(tmp_path / "scene.png")
    page.set_input_files("#file", tmp_path / "scene.png")
    expect(page.locator("#status")).to_contain_text("draw a box")
    canvas, (left, top, width, height) = (
        page.locator("#canvas").bounding_box(),
        footage.boxes_at(3)[2],
    )
    scale = canvas["width"] / footage.SIZE[0]
    page.mouse.move(canvas["x"] + scale * left, canvas["y"] + scale * top)
    page.mouse.down()
    page.mouse.move(canvas["x"] + scale * (left + width), canvas["y"] + scale * (top + height))
    page.mouse.up()
    expect(page.locator(".card .view").first).to_have_id("view-2")
    expect(page.locator(".card .where").first).to_have_text(f"{MARKUP} · <b>{MARKUP}")

    page.click("#confirm-2")
    expect(page.locator("#feedback")).to_contain_text("1 confirmed")
    expect(page.locator("#timeline")).to_contain_text(MARKUP)
    page.click("#reject-3")
    expect(page.locator(".card")).to_have_count(9)
    page.click("#view-2")
    expect(page.locator("#caption")).to_contain_text(f"{MARKUP}.mp4, frame")
    page.get_by_role("button", name="Close").click()
    page.select_option("#camera", "hall")
    expect(page.locator(".card")).to_have_count(7)

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.click("#erase-2")
    page.get_by_role("button", name="Erase for good").click()
    expect(page.locator(".card")).to_have_count(6)
    assert served.gallery.get(2) == []


def test_from_upload_to_erasure_by_keyboard(page, served, tmp_path):
    def tab_to(name):
        for _ in range(80):
            if page.evaluate("document.activeElement.id") == name:
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {name}")

    draw_crop(5).save(tmp_path / "crop.png")
    with page.expect_file_chooser() as chooser:
        tab_to("file")  # in here, as Playwright does not wait for its interception to start
        page.keyboard.press("Space")
    chooser.value.set_files(tmp_path / "crop.png")
    expect(page.locator(".score").first).to_have_text("1.00 confident")
    for key in ["Shift+ArrowUp"] * 8 + ["ArrowDown"] * 4 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".score").first).not_to_contain_text("1.00")
    tab_to("erase-8")
    for key in ("Enter", "Enter"):  # the safe answer has the focus
        page.keyboard.press(key)
    expect(page.locator("#eraser")).to_be_hidden()
    for key in ("Enter", "Tab", "Escape"):
        page.keyboard.press(key)
    expect(page.locator("#eraser")).to_be_hidden()
    assert len(served.gallery) == 10
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".card")).to_have_count(9)
    assert served.gallery.get(8) == []


def test_picking_from_a_frame_moves_the_focus_to_the_box(page, tmp_path):
    draw_crop(5).save(tmp_path / "crop.png")
    page.set_input_files("#file", tmp_path / "crop.png")
    page.click("#view-2")
    page.get_by_role("button", name="Pick someone in this frame").click()
    expect(page.locator(".card .view").first).to_have_id("view-2")
    expect(page.locator("#canvas")).to_be_focused()


@pytest.mark.parametrize(("first", "erased"), [("", [7]), ("erase", [7, 8])])
def test_each_question_gets_its_own_answer(page, served, tmp_path, first, erased):
    draw_crop(5).save(tmp_path / "crop.png")
    page.set_input_files("#file", tmp_path / "crop.png")
    page.click("#erase-8")
    # The next question opens before the browser has reported the first one closed.
    page.evaluate(
        """(first) => new Promise((reported) => {
            const dialog = document.querySelector("#eraser");
            dialog.addEventListener("close", () => reported());
            [...dialog.querySelectorAll("button")].find(({ value }) => value === first).click();
            document.querySelector("#erase-7").click();
        })""",
        first,
    )
    page.get_by_role("button", name="Erase for good").click()
    expect(page.locator(".card")).to_have_count(10 - len(erased))
    assert [number for number in (7, 8) if not served.gallery.get(number)] == erased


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
    expect(page.locator(".card .view").first).to_have_id("view-8")
