"""A live camera's URL, split into what may be shown and what may not."""

import hashlib
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote_to_bytes

from passerby.core.errors import PasserbyError

PORTS = {"rtsp": 554, "rtsps": 322}
LONGEST = 1000  # FFmpeg cuts a longer path short

_URL = re.compile(r"\s*([a-z][a-z\d+.-]+)://(.*?)\s*", re.I | re.S)
_PLACE = re.compile(
    r"(?P<host>[\w.-]+|\[[\da-f:.]+\])(?::(?P<port>\d{1,5}))?(?P<path>[/?].*)?", re.I | re.S
)
# Makers put passwords under any key, so only the keys that choose a picture are shown.
_CHOICE = re.compile(
    r"(?<![^?&;/_])(?:channel|chn?|chid|camera|cam|src|stream|subtype|streamtype|profile)=[a-z\d-]+",
    re.I,
)
_BEFORE_SETTINGS = re.compile(r"[^?#=;&]*?(?=[?#]|$)|[^?#=;&]*(?=/)|")
_TOKEN = re.compile(r"(?=.*\d)[a-zA-Z\d-]{16,}|(?=(?:.*?[a-z][A-Z]){3})[a-zA-Z]{16,}")


@dataclass(frozen=True)
class CameraAddress:
    name: str  # the URL without its secrets
    host: str
    port: int
    encrypted: bool
    login: str = field(repr=False)  # "user:password@", escaped, or empty
    path: str = field(repr=False)

    @property
    def camera(self) -> str:
        """A default name for the camera, which a new password does not change."""
        return self.name.partition("://")[2][:200]


def is_url(text: str) -> bool:
    """Whether an argument is a URL, and so must not be taken for a path or be printed."""
    return bool(_URL.fullmatch(text))


def without_secrets(text: str) -> str:
    """A camera's URL as it is stored and shown. Any other text stays as it is."""
    match = _URL.fullmatch(text)
    return parse_address(text).name if match and match[1].lower() in PORTS else text


def parse_address(url: str) -> CameraAddress:
    """Split a URL as people paste it. No error repeats any of it but its scheme."""
    match = _URL.fullmatch(url)
    scheme = match[1].lower() if match else ""
    if not match or scheme not in PORTS:
        raise PasserbyError("A live camera's address must begin with rtsp:// or rtsps://.")
    if len(url) > LONGEST or not match[2].isprintable():
        raise PasserbyError(
            f"A camera's address must be one line of up to {LONGEST:,} characters: check it."
        )
    login, place = _split(match[2])
    parts = [quote(unquote_to_bytes(part), safe="") for part in login.split(":", 1)]
    host, path = place["host"].lower(), place["path"] or ""
    shown = f"{host}:{place['port']}" if place["port"] else host
    return CameraAddress(
        name=f"{scheme}://{shown}{_without_secrets(path, login.partition(':')[2])}",
        host=host.strip("[]"),
        port=int(place["port"] or PORTS[scheme]),
        encrypted=scheme == "rtsps",
        login=f"{parts[0]}:{''.join(parts[1:])}@" if login else "",
        path=path.replace(" ", "%20"),
    )


def _split(text: str) -> tuple[str, re.Match[str]]:
    """The login and the rest. A password may hold @, / and #, and the query may hold @ too.

    A wrong split would show part of the password, and send the rest to another host.
    """
    readings = [
        (text[: max(start - 1, 0)], place)
        for start in [0, *(at.end() for at in re.finditer("@", text))]
        if (place := _PLACE.fullmatch(text, start))
        and int(place["port"] or 0) < 2**16
        and not (start and re.match(r"[^:]*[/?]", text))  # which no user's name holds
    ]
    if not readings:
        raise PasserbyError(
            "A camera's address has no host and port that can be read: "
            "write it like rtsp://USER:PASSWORD@192.168.1.64:554/PATH."
        )
    *earlier, last = readings
    likely = [r for r in earlier if re.search(r"[.:]|^localhost$", r[1]["host"])]
    is_in_setting = bool(earlier and re.search(r"[/?].*=[^&]*$", last[0]))
    if not likely and not is_in_setting and not (earlier and _is_bare(last[1])):
        return last
    if len(likely) == 1 and is_in_setting and _is_bare(last[1]):
        return likely[0]
    raise PasserbyError(
        "A camera's address can be read in two ways: "
        "write each @ but the one before the host as %40, and a / in the password as %2F."
    )


def _is_bare(place: re.Match[str]) -> bool:
    """Whether this is one word, and so more likely the end of a value than a host."""
    return not (place["port"] or re.search(r"[.:/]", place[0]))


def _without_secrets(path: str, password: str) -> str:
    plain = match[0] if (match := _BEFORE_SETTINGS.match(path)) else ""
    choices = "&".join(_CHOICE.findall(path[len(plain) :]))
    steps = [_shown_step(step, password) for step in plain.rstrip("/").split("/")]
    return "/".join(steps) + (f"?{choices}" if choices else "")


def _shown_step(step: str, password: str) -> str:
    if password and step == password:
        return "-"
    if _TOKEN.fullmatch(step):  # a key, as UniFi's are; its hash still tells cameras apart
        return hashlib.sha256(step.encode()).hexdigest()[:8]
    return step
