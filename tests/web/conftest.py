"""One indexed gallery, one server and one browser. Each test gets its own copy of the gallery."""

import shutil
import socket
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import footage
import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from reviewing import MARKUP, PATIENCE, TOKEN, index

from passerby import Gallery
from passerby.datasets.drawn import draw_crop
from passerby.web.api import make_app

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="session")
def files(tmp_path_factory, embedder):
    folder = tmp_path_factory.mktemp("web")
    made = SimpleNamespace(
        video=footage.write_video(folder / f"{MARKUP}.mp4"),  # no browser plays its codec
        boxes=footage.write_boxes(folder / "boxes.txt"),
        gallery=folder / "site.gallery",
        scene=folder / "scene.png",
        crop=folder / "crop.png",
    )
    footage.picture_at(3).save(made.scene)
    draw_crop(5).save(made.crop)
    with Gallery(made.gallery, embedder) as gallery:
        index(gallery, made)
    return made


@pytest.fixture(scope="session")
def server():
    """Whatever `server.app` is at the time answers, always on one port."""

    async def app(scope, receive, send):
        await holder.app(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        holder = SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}/")
        config = uvicorn.Config(app, lifespan="off", log_config=None, timeout_keep_alive=600)
        running = uvicorn.Server(config)
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        yield holder
        running.should_exit = running.force_exit = True
        thread.join()


@pytest.fixture
def serve(server, files, embedder, tmp_path):
    """Serves the gallery at a location, or a new copy of the indexed one."""

    def start(location=None):
        copy = tmp_path / f"{len([*tmp_path.glob('*.gallery')])}.gallery"
        gallery = stack.enter_context(
            Gallery(location or shutil.copy(files.gallery, copy), embedder)
        )
        server.app = make_app(gallery, TOKEN)
        return gallery

    with ExitStack() as stack:
        yield start


@pytest.fixture
def served(serve):
    return serve()


@pytest.fixture
def client(server, served):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60) as opened:
        yield opened


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="session")
def chromium(playwright):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    browser = playwright.chromium.launch(executable_path=program)
    context = browser.new_context(timezone_id="America/New_York", locale="en-US")
    context.set_default_timeout(PATIENCE)
    yield context.new_page()
    browser.close()


@pytest.fixture
def tab(chromium, server):
    """A tab that has not yet opened the page. It is reused, as a new one costs a process."""
    errors, requests = [], []
    listeners = {"pageerror": errors.append, "request": requests.append}
    listeners = {name: lambda event, keep=keep: keep(event) for name, keep in listeners.items()}
    for name, listener in listeners.items():
        chromium.on(name, listener)
    chromium.set_viewport_size({"width": 1100, "height": 700})
    yield chromium
    for name, listener in listeners.items():
        chromium.remove_listener(name, listener)
    title, address = chromium.title(), chromium.url
    chromium.unroute_all(behavior="ignoreErrors")
    chromium.evaluate("localStorage.clear(), sessionStorage.clear()")
    chromium.goto(f"{server.url}page.css")
    assert (errors, title, address) == ([], "passerby", server.url)
    assert all(request.url.startswith((server.url, "data:", "blob:")) for request in requests)


@pytest.fixture
def page(tab, server, served):
    tab.goto(f"{server.url}#token={TOKEN}")
    expect(tab.locator(".card")).to_have_count(10)
    return tab
