"""`pytest --fast`: the tests that need no PyTorch, no model's graph and no other process.

Those three take nearly all of the suite's time. A test is skipped at the moment that it asks for
one, so there is no list to keep. The markers `fast` and `slow` are for the few exceptions.
"""

import sys
from multiprocessing.process import BaseProcess
from subprocess import Popen

import pytest

from passerby.runtime.engine import Engine

SLOW = ((Engine, "__init__"), (Popen, "__init__"), (BaseProcess, "start"))


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="run only the quick tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "fast: runs under --fast, whatever it needs")
    config.addinivalue_line("markers", "slow: never runs under --fast")
    if config.getoption("fast"):
        config.pluginmanager.register(Fast())
        sys.addaudithook(skip_at_torch)


def skip(*_, **__):
    pytest.skip("--fast leaves it out", allow_module_level=True)


def skip_at_torch(event, arguments):
    if event == "import" and arguments[0].partition(".")[0] == "torch":
        skip()


class Fast:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        with pytest.MonkeyPatch.context() as patch:
            for owner, name in () if item.get_closest_marker("fast") else SLOW:
                patch.setattr(owner, name, skip)
            return (yield)

    def pytest_runtest_setup(self, item):
        # Playwright starts its process inside an event loop, where a skip is not safe.
        if item.get_closest_marker("slow") or "playwright" in item.fixturenames:
            skip()

    def pytest_sessionstart(self, session):
        if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
            reporter.reportchars = "fE"  # not each skip
