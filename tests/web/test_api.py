"""The HTTP API."""

import io
import mimetypes
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import get_type_hints

import footage
import msgspec
import pytest
from PIL import Image
from reviewing import upload

from passerby.datasets.drawn import draw_crop
from passerby.web.api import MAX_REQUEST_BYTES, STATIC
from passerby.web.operations import Operations


def test_search_frame_and_forget(client):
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


def test_a_source_that_has_changed_is_not_served(client, served, tmp_path):
    draw_crop(9).save(path := tmp_path / "a.png")
    served.add(path)
    draw_crop(10).save(path)
    assert "changed" in client.get("api/sightings/11/frame").json()["error"]


def test_guards(client, served, files):
    for headers, status in (
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "localhost.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Passerby-Gallery": "another"}, 409),
    ):
        for operation in Operations(served).table():
            path, erase = operation.path.format(id=1), {"sightings": [1]}
            answer = client.request(operation.method, path, json=erase, headers=headers)
            assert answer.status_code == status
    assert len(served) == 10
    chunks = (b" " * 1_000_000 for _ in range(MAX_REQUEST_BYTES // 1_000_000 + 1))
    assert client.post("api/search", content=chunks).status_code == 413
    for body in (
        {},
        {"images": [{"data": "AAAA"}]},
        {"images": [str(files.video)]},
        {"images": [upload(draw_crop(1), box=[500, 0, 9, 9])]},
        {"sightings": [10**30]},
        {"sightings": [1], "since": "soon"},
        {"sightings": [1], "top": 10_000},
    ):
        assert client.post("api/search", json=body).status_code == 400
    assert client.post("api/forget", json={}).status_code == 400
    assert client.post("api/search", json={"top": 0}).json()["error"].startswith("top is wrong.")
    assert client.get("%2e%2e/api.py").status_code == 404
    assert client.get("").headers["cache-control"] == "no-store"


def test_a_client_that_sends_all_before_it_reads_gets_the_refusal(client):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for token, status in ((client.headers["Authorization"], 413), ("wrong", 401)):
        request = urllib.request.Request(
            f"{client.base_url}api/search", bytes(33_000_000), {"Authorization": token}
        )
        with pytest.raises(urllib.error.HTTPError) as refused:
            opener.open(request, timeout=60)
        with refused.value as answer:
            assert answer.status == status


def test_types_do_not_depend_on_the_windows_registry(client, serve, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css", ".html"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    serve()
    for path, kind in (("", "html"), ("page.js", "javascript"), ("page.css", "css")):
        assert client.get(path).headers["content-type"] == f"text/{kind}; charset=utf-8"


def test_people_are_searched_for_and_erased_by_name(client, served):
    client.post("api/people", json={"name": "Ann", "confirm": [1], "reject": [2]})
    by_name, by_id = (
        client.post("api/search", json=who).json()
        for who in ({"name": "ann"}, {"sightings": [1], "reject": [2]})
    )
    assert by_name == by_id
    assert isinstance(by_name["matches"][0]["person"], int)
    assert client.post("api/forget", json={"name": "Ann"}).json() == {"erased": 1}
    assert (served.get(1), client.get("api/people").json()) == ([], {"people": []})
    assert client.post("api/search", json={"name": "Ann"}).status_code == 404


EXAMPLES = {
    "describe": None,
    "add_person": {"name": "Ann", "confirm": [1]},
    "mark": {"name": "Ann", "reject": [2]},
    "rename": {"name": "Ann", "to": "Bo"},
    "people": None,
    "search": {"name": "Bo"},
    "visits": {"name": "Bo"},
    "browse": {"cameras": ["hall"]},
    "detect": upload(footage.picture_at(3)),
    "report": {"name": "Bo", "blur": False},
    "frame": None,
    "video": None,
    "clip": {"blur": False},
    "remove": {"name": "Bo"},
    "forget": {"sightings": [2]},
}


def test_the_openapi_description_holds_to_the_routes(client, server, served):
    text = client.get("openapi.json").text
    description = msgspec.json.decode(text)
    described = {
        operation["operationId"]: (method.upper(), path, operation)
        for path, methods in description["paths"].items()
        for method, operation in methods.items()
    }
    pages = {"/", "/openapi.json", *(f"/{file.name}" for file in STATIC.iterdir())}
    assert {(method, path) for method, path, _ in described.values()} == {
        (method, route.path_format)
        for route in server.app.app.routes
        if route.path not in pages
        for method in route.methods - {"HEAD"}
    }
    for kind, name in re.findall(r'"#/components/(\w+)/(\w+)"', text):
        assert name in description["components"][kind]

    def fields(content):
        name = content["application/json"]["schema"]["$ref"].split("/")[-1]
        return description["components"]["schemas"][name]["properties"].keys()

    assert EXAMPLES.keys() == described.keys()
    for name, body in EXAMPLES.items():
        method, path, operation = described[name]
        assert ("requestBody" in operation) == (body is not None)
        assert not body or body.keys() <= fields(operation["requestBody"]["content"])
        answer = client.request(method, path.format(id=1), json=body).raise_for_status()
        [media_type] = content = operation["responses"]["200"]["content"]
        assert answer.headers["content-type"].startswith(media_type)
        if media_type == "application/json":
            assert answer.json().keys() == fields(content)
            # The type that the schema is made from refuses fields that are missing or unknown.
            kind = get_type_hints(getattr(Operations, name))["return"]
            msgspec.json.decode(answer.content, type=kind)
