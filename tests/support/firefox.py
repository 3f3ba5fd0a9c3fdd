"""A stock Firefox, which Playwright cannot drive, through its own Marionette protocol.

`Firefox` has the few methods of Playwright's `Page` that the main path needs.
"""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

from reviewing import PATIENCE

# It is to contact nothing but the test's server.
QUIET = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtabpage.enabled": False,
    "browser.region.update.enabled": False,
    "browser.safebrowsing.downloads.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


class MarionetteError(Exception):
    pass


def until(condition):
    """The first true result. An element that is missing, covered or stale is tried again."""
    deadline = time.monotonic() + PATIENCE / 1000
    while time.monotonic() < deadline:
        with suppress(MarionetteError, FileNotFoundError):
            if result := condition():
                return result
        time.sleep(0.1)
    result = condition()
    assert result, "Firefox never got there"
    return result


class Firefox:
    def __init__(self, stream, downloads):
        self._stream, self._downloads = stream, downloads
        self._receive()
        self._call("NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def _call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error:
            raise MarionetteError(error["message"])
        return result

    def _act(self, command, selector, **parameters):
        def attempt():
            [element] = self._call("FindElement", using="css selector", value=selector)[
                "value"
            ].values()
            return self._call(command, id=element, **parameters)

        until(attempt)

    def goto(self, url):
        self._call("Navigate", url=url)

    def click(self, selector):
        self._act("ElementClick", f"{selector}:enabled")

    def set_input_files(self, selector, path):
        self._act("ElementSendKeys", selector, text=str(path))

    def fill(self, selector, text):
        self.wait_for_function(f"() => !document.querySelector('{selector}').select()")
        self._act("ElementSendKeys", selector, text=text)

    def wait_for_function(self, function):
        until(
            lambda: self._call("ExecuteScript", script=f"return ({function})()", args=[])["value"]
        )

    def saved(self, selector):
        """The file that a click downloads."""
        before = set(self._downloads.iterdir())
        self.click(selector)

        def finished():
            new = set(self._downloads.iterdir()) - before
            return all(f.suffix != ".part" and f.stat().st_size for f in new) and new

        return until(finished).pop()


@contextmanager
def running_firefox(program, folder):
    profile, downloads = folder / "profile", folder / "downloads"
    profile.mkdir()
    downloads.mkdir()
    settings = QUIET | {
        "marionette.port": 0,  # any free one, which it writes into the profile
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
        "dom.ipc.processPrelaunch.enabled": False,
    }
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
    (profile / "user.js").write_text("".join(lines))
    words = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    environment = os.environ | {"HOME": str(folder), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    with subprocess.Popen(words, env=environment) as process:
        try:
            port = int(until((profile / "MarionetteActivePort").read_text))
            with (
                socket.create_connection(("127.0.0.1", port), PATIENCE / 1000) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield Firefox(stream, downloads)
        finally:
            process.terminate()
