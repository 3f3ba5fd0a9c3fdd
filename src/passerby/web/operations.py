"""What the API does. It takes ids, names and uploaded bytes, never a path."""

import hmac
import io
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from passerby.core.boxes import cut_query
from passerby.core.images import Pixels, load_crop, open_picture
from passerby.gallery.gallery import Gallery
from passerby.gallery.recordings import Recording
from passerby.gallery.records import Person, Sighting
from passerby.search.clips import clip_bytes, played
from passerby.search.picking import people_if_scene
from passerby.search.reports import report
from passerby.search.visits import find_visits
from passerby.web import messages

OFFERED = 0.2  # a low confidence: a wrong box is passed over, and a missing one must be drawn
DECODING = threading.BoundedSemaphore(2)  # a picture at the pixel limit takes about 600 MB


class Operation(NamedTuple):
    """The handler's annotations give the body and the answer, and its docstring the summary."""

    method: str
    path: str
    handler: Callable[..., Any]
    media_type: str = "application/json"


class Operations:
    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        # A copy has the same secret and may give its ids to others, so the place counts too.
        place = gallery.name if "://" in gallery.name else os.path.realpath(gallery.name)
        self.gallery_id = hmac.digest(gallery.transactions.secret, os.fsencode(place), "sha256")[
            :12
        ].hex()

    def table(self) -> list[Operation]:
        return [
            Operation("GET", "/api/gallery", self.describe),
            Operation("POST", "/api/search", self.search),
            Operation("POST", "/api/browse", self.browse),
            Operation("POST", "/api/detect", self.detect),
            Operation("POST", "/api/visits", self.visits),
            Operation("GET", "/api/people", self.people),
            Operation("POST", "/api/people", self.add_person),
            Operation("POST", "/api/people/mark", self.mark),
            Operation("POST", "/api/people/rename", self.rename),
            Operation("POST", "/api/people/remove", self.remove),
            Operation("POST", "/api/forget", self.forget),
            Operation("POST", "/api/report", self.report, "text/html"),
            Operation("GET", "/api/sightings/{id}/frame", self.frame, "image/jpeg"),
            Operation("GET", "/api/sightings/{id}/video", self.video, "video/mp4"),
            Operation("POST", "/api/sightings/{id}/clip", self.clip, "video/mp4"),
        ]

    def describe(self) -> messages.Summary:
        """What the gallery holds."""
        counts, store = self._gallery.cameras(), self._gallery.transactions.store
        cameras = [messages.Camera(*item) for item in counts.items()]
        return messages.Summary(self.gallery_id, sum(counts.values()), cameras, store.read_only)

    def search(self, body: messages.Search) -> messages.Matches:
        """The sightings most like one person, best first."""
        gallery = self._gallery
        matches = gallery.search(
            [*map(self._crop, body.images)],
            body.top,
            sighting=body.sightings,
            reject=body.reject,
            person=body.name,
            camera=body.cameras or None,
            since=body.since,
            until=body.until,
        )
        calibrated = gallery.embedder.manifest.calibration
        groups = gallery.link([match.id for match in matches]) if calibrated else []
        group = {sighting.id: n for n, linked in enumerate(groups, start=1) for sighting in linked}
        return messages.Matches([_shown(m) | {"person": group.get(m.id)} for m in matches])

    def browse(self, body: messages.Browse) -> messages.Sightings:
        """Sightings in order of time."""
        ids = self._gallery.browse(camera=body.cameras or None, since=body.since, until=body.until)
        found = self._gallery.get(ids[body.skip : body.skip + body.top])
        return messages.Sightings(len(ids), [*map(_shown, found)])

    def detect(self, body: messages.Picture) -> messages.Found:
        """The people in a whole photo or frame, from left to right."""
        with DECODING:
            boxes = people_if_scene(np.asarray(open_picture(body.data)), threshold=OFFERED)
        return messages.Found(boxes is not None, [(a, b, c, d) for a, b, c, d in boxes or []])

    def visits(self, body: messages.Who) -> messages.Visits:
        """One person's confirmed, suggested and rejected sightings, and their timeline."""
        found = find_visits(
            self._gallery,
            body.name,
            sighting=body.sightings,
            reject=body.reject,
            images=[*map(self._crop, body.images)],
        )
        confirmed, suggested, rejected = ([*map(_shown, part)] for part in found)
        return messages.Visits(confirmed, suggested, rejected, found.timeline())

    def people(self) -> messages.People:
        """Everyone who is saved."""
        return messages.People(self._gallery.people())

    def add_person(self, body: messages.NewPerson) -> Person:
        """Save a new person, with at least one mark."""
        return self._gallery.add_person(body.name, body.confirm, body.reject)

    def mark(self, body: messages.Marks) -> Person:
        """Change a person's marks."""
        return self._gallery.mark(body.name, body.confirm, body.reject, body.clear)

    def rename(self, body: messages.Rename) -> Person:
        """Give a person another name."""
        return self._gallery.rename_person(body.name, body.to)

    def remove(self, body: messages.Named) -> messages.People:
        """Erase a person's name and marks, and keep their sightings. Answers with who is left."""
        self._gallery.remove_person(body.name)
        return self.people()

    def forget(self, body: messages.Forget) -> messages.Erased:
        """Erase sightings for good. A name goes with its last confirmed sighting."""
        return messages.Erased(self._gallery.forget(body.sightings, person=body.name))

    def report(self, body: messages.Report) -> bytes:
        """The page that `passerby report` writes."""
        html, _ = report(self._gallery, body.name, body.sightings, body.suggested, body.blur)
        return html.encode()

    def frame(self, id: int) -> bytes:
        """The whole frame or picture that a sighting came from."""
        encoded = io.BytesIO()
        with DECODING:
            pixels = Recording(self._gallery.transactions, id).still()
            Image.fromarray(pixels).save(encoded, "JPEG", quality=92)
        return encoded.getvalue()

    def video(self, id: int) -> Iterator[bytes]:
        """A sighting with its box and nobody blurred, as fragmented MP4, sent as it is made."""
        return played(self._gallery, id)

    def clip(self, id: int, body: messages.Clip) -> bytes:
        """The file that `passerby clip` writes."""
        return clip_bytes(self._gallery, id, body.blur)

    def _crop(self, upload: messages.Upload) -> Pixels:
        with DECODING:
            picture = np.asarray(open_picture(upload.data))
            chosen = cut_query(picture, upload.box) if upload.box else picture
            return load_crop(chosen, self._gallery.embedder.manifest.input_size)


def _shown(sighting: Sighting) -> dict[str, Any]:
    return sighting.as_dict() | {"thumbnail": sighting.thumbnail}
