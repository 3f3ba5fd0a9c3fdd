import json
import logging
import os
import shutil
import uuid
from pathlib import Path

import footage
import psycopg
import pytest
from servers import running_server

from passerby import Embedder, Gallery
from passerby.cli import main
from passerby.core.progress import log
from passerby.datasets.drawn import draw_dataset

pytest_plugins = ["fast"]


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """12 training and 8 test people in Market-1501's layout. Tests must not change it."""
    root = tmp_path_factory.mktemp("drawn")
    draw_dataset(root, train=12, test=8)
    return root


@pytest.fixture(scope="session")
def embedder():
    return Embedder()


class Cli:
    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, *arguments):
        self.capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        self.out, self.err = self.capsys.readouterr()
        return status

    def __call__(self, *arguments):
        assert self.run(*arguments) == 0, self.err
        return self.out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def error(self, *arguments):
        """The one line that a failing command ends with."""
        assert self.run(*arguments) != 0
        assert not self.out
        assert self.err.splitlines()[-1].startswith("passerby: ")
        return self.err.splitlines()[-1]


@pytest.fixture(autouse=True)
def plain_log(caplog):
    """The command line takes the log over, which would hide it from later tests' `caplog`."""
    log.handlers, log.propagate = [], True
    # Also the level of caplog's handler, which NNCF raises along with its own logger's.
    caplog.set_level(logging.WARNING, log.name)


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture(scope="session")
def postgres():
    """The URL of a real server on loopback, from PASSERBY_POSTGRES_BIN or the PATH."""
    initdb = shutil.which("initdb", path=os.environ.get("PASSERBY_POSTGRES_BIN"))
    if initdb is None:
        assert "PASSERBY_POSTGRES_BIN" not in os.environ, "it holds no initdb"
        pytest.skip("no PostgreSQL with pgvector: set PASSERBY_POSTGRES_BIN to its bin folder")
    with running_server(Path(initdb).parent) as url:
        with psycopg.connect(f"{url}/postgres") as connection:
            available = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
            if not connection.execute(available).fetchall():
                pytest.skip("this PostgreSQL has no pgvector")
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """Where a new gallery can go, in each store."""
    if request.param == "sqlite":
        return str(tmp_path / "site.gallery")
    url, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{url}/{name}"


@pytest.fixture
def gallery(location, embedder):
    with Gallery(location, embedder) as opened:
        yield opened


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    return footage.write_video(folder / "door.mp4"), footage.write_boxes(folder / "boxes.txt")


@pytest.fixture
def site(tmp_path, embedder):
    with Gallery(tmp_path / "site.gallery", embedder) as gallery:
        yield gallery
