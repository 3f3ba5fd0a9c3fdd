"""Every page's links resolve, and its commands are ones that passerby has."""

import re
import tomllib
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from passerby.cli import app
from passerby.cli.options import spread_ids
from scripts.pages import ROOT, blocks, commands, tokens

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    """As GitHub makes them."""
    titles = (text for start, text in pairwise(tokens(page)) if start.type == "heading_open")
    plain = ("".join(part.content for part in title.children) for title in titles)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in plain}


def links(page):
    """The file and the anchor of each link or picture inside the repository."""
    for part in (part for token in tokens(page) for part in token.children or ()):
        target = urlsplit(part.attrs.get("href") or part.attrs.get("src") or "")
        if any(target) and not target.scheme:
            file = page.parent / unquote(target.path) if target.path else page
            yield file.resolve(), unquote(target.fragment)


@each_page
def test_links_and_anchors_resolve(page):
    found = set(links(page))
    assert [file for file, _ in found if not file.exists()] == []
    known = {file: anchors(file) for file in {file for file, anchor in found if anchor}}
    assert [f"{f.name}#{anchor}" for f, anchor in found if anchor and anchor not in known[f]] == []


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {file for file, _ in links(readme)} <= {readme}


@each_page
def test_commands_and_extras_exist(page):
    for words in (words for block in blocks(page) for words in commands(block)):
        if words[0] == "passerby":
            app.parse_args(spread_ids(words[1:]), exit_on_error=False, print_error=False)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = re.findall(r'pip install "\.\[([\w,]+)\]"', page.read_text("utf-8"))
    assert {name for some in extras for name in some.split(",")} <= {
        *project["optional-dependencies"]
    }
