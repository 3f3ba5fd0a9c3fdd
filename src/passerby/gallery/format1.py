"""Upgrading a gallery from format 1, in one transaction. No source file is read."""

import json
import secrets
import time
from contextlib import suppress
from typing import Any

import numpy as np

from passerby.core.errors import StorageError, UnreadableImageError
from passerby.core.progress import log
from passerby.core.quality import flaw_of
from passerby.gallery.checksums import Damage
from passerby.gallery.crops import IN_MEMORY, in_memory
from passerby.gallery.database import Row
from passerby.gallery.format1_store import Format1Store
from passerby.gallery.keys import Keys, format1_digest
from passerby.gallery.store import Store
from passerby.gallery.stored import Details, Entry, Names, Settings, Source, Tracked

COMPLETE = 2**31 - 1  # as the next segment of a video to index


def upgrade(store: Store) -> None:
    try:
        with store.upgrading():
            if store.version() != 1:  # another process was first
                return
            if faults := store.structural_faults():
                raise Damage(faults[0])
            try:
                _Upgrade(store).run()
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                raise Damage("a record cannot be read") from error
    except StorageError as error:
        raise StorageError(f"{error} It is still in format 1, and unchanged.") from error
    if not store.read_only:
        log.info(f"{store.name} is now in format 2, which release 0.2 cannot open.")


def _judged(entry: Entry) -> Entry:
    """Format 1 did not note which pictures show too little, but their thumbnails tell."""
    with suppress(UnreadableImageError):
        entry.details.flaw = flaw_of(entry.thumbnail) if entry.thumbnail else None
    return entry


class _Upgrade:
    def __init__(self, store: Store) -> None:
        self.store, self.old, self.now = store, Format1Store(store), time.time()
        self.secret = secrets.token_bytes(16)
        self.keys = Keys(self.secret)
        self.progress = {key: (version, following) for key, version, following in self.old.videos()}
        self.videos: dict[str, Source] = {}

    def run(self) -> None:
        store, old = self.store, self.old.settings()
        settings = Settings(old["fingerprint"], old["dimensions"], self.secret, old["retention"])
        settings.last_id, settings.upgraded, settings.unscrubbed = self.old.last_id, True, self.now
        store.create(settings)
        store.log(self.old.log())
        with store.rebuilding():
            for rows in self.old.sightings():
                entries = {row[0]: _judged(self._entry(row)) for row in rows}
                store.put_sources({id(e.source): e.source for e in entries.values()}.values())
                store.put(entries)
                settings.count += len(entries)
        if settings.count != old["count"]:
            raise Damage(f"it has {settings.count:,} of its {old['count']:,} sightings")
        empty = [  # footage with nobody in it
            Source(0, "footage", keys=[self.keys.format1_video(key)], tracked=self._tracked(key))
            for key in list(self.progress)
        ]
        store.put_sources(empty)
        self.old.drop()
        store.save_settings()

    def _entry(self, row: Row) -> Entry:
        _, path, camera, label, moment, text, values, thumbnail = row
        old, vector = json.loads(text), np.frombuffer(values, "<f4")
        if len(vector) != self.store.settings.dimensions or not abs(vector @ vector - 1) < 1e-3:
            raise Damage(f"the vector of sighting {row[0]} is wrong")
        names = Names({path: old.get("stamp")}, camera, moment, label=label)
        details = Details(0, self.now, box=old.get("box"))
        if "track" in old:
            source = self.videos.get(path) or self._video(names, old)
            source.thumbnails = thumbnail is not None
            return Entry(source, self._track(source, moment, old), vector, thumbnail)
        source = Source(0, "picture" if "stamp" in old else "live", names)
        if source.kind == "picture" and path.startswith(IN_MEMORY):
            parts = in_memory(self.secret, path).parts
            source.content = parts.content() if parts else None
        source.keys, source.thumbnails = self.keys.of(source), thumbnail is not None
        return Entry(source, details, vector, thumbnail)

    def _video(self, names: Names, old: dict[str, Any]) -> Source:
        # The start was not kept. Times stay exact whatever this gives, as they count from it.
        if old["frame"] > 1:
            names.inferred_start -= old["offset"] * (old["track"][0][0] - 1) / (old["frame"] - 1)
        if "file" in old:  # the stamp is of one frame's file
            names.files[names.path] = None
        tracked = self._tracked(format1_digest(names.path), names.files[names.path])
        source = self.videos[names.path] = Source(0, "footage", names, tracked=tracked)
        source.keys = self.keys.of(source)
        return source

    def _tracked(self, key: str, stamp: list[int] | None = None) -> Tracked:
        """Its clock may have differed, so tracking that goes on starts from the beginning."""
        version, following = self.progress.pop(key, ("", 0))
        return Tracked(complete=following == COMPLETE, format1=(version, stamp))

    def _track(self, source: Source, moment: float, old: dict[str, Any]) -> Details:
        assert source.names and source.tracked
        start, track = source.names.start, old["track"]
        source.tracked.reached = max(source.tracked.reached, int(track[-1][0]))
        file = (old["file"], old["stamp"]) if "file" in old else None
        best = old["box"], old["end"] - start, old["frame"], old["offset"]
        return Details(0, self.now, moment - start, *best, old.get("leaves"), track, [], file)
