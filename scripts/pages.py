"""Reads the manual's code blocks, and follows a page as its reader would."""

import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs" / "tutorial.md"


def tokens(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks(page: Path) -> list[Token]:
    return [token for token in tokens(page) if token.type == "fence"]


def commands(block: Token) -> Iterator[list[str]]:
    lines = block.content.replace("\\\n", "").splitlines() if block.info == "sh" else ()
    return filter(None, (shlex.split(line, comments=True) for line in lines))


def follow(page: Path, run: Callable[..., str], visit: Callable[[str], None]) -> list[str]:
    """Does what a page says, in the current folder, and returns what each command printed.

    `run` takes a passerby command's arguments and returns its output. `visit` gets the address of
    a server while it runs. Installing is left to `scripts/check-install`.
    """
    printed = []
    for block in blocks(page):
        if block.info == "python":
            exec(compile(block.content, page, "exec"), {})
        elif block.info == "text":
            assert block.content in printed[-1], f"{page.name} shows other output: {printed[-1]}"
        else:
            assert block.info == "sh", f"{page.name} has a block of unknown kind: {block.content}"
        for words in commands(block):
            match words:
                case ["pip", "install", _]:
                    pass
                case ["passerby", "serve", *_]:
                    _serve(words, visit)
                case ["passerby", *arguments]:
                    printed.append(run(*arguments))
                case _:
                    raise AssertionError(f"{page.name} has a command that is not run: {words}")
    return printed


def _serve(words: list[str], visit: Callable[[str], None]) -> None:
    command = [sys.executable, "-m", *words, "--port", "0"]  # the usual port may be taken
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            visit(server.stdout.readline().strip())
        finally:
            server.terminate()
