"""Indexing footage: whether it needs tracking, and from where. Each track becomes one sighting."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.progress import log, progress_bar
from passerby.gallery.content import Relation, file_stamp, read_parts, stamp_of
from passerby.gallery.format1_videos import Recogniser
from passerby.gallery.keys import Keys
from passerby.gallery.originals import open_footage
from passerby.gallery.origins import Origin, footage_origin
from passerby.gallery.records import Indexed, Options, is_storable
from passerby.gallery.sources import FIRST_INDEXED, GIVEN, File, Sources, too_old
from passerby.gallery.stored import Entry, Source, Tracked
from passerby.gallery.tracks import TrackWriter
from passerby.gallery.transactions import Transactions
from passerby.video.detections import BoxSource, GivenBoxes, box_source
from passerby.video.frames import Footage, Frame, FrameFolder
from passerby.video.mot import MotFile
from passerby.video.origin import infer_origin
from passerby.video.passages import Passage, follow

Step = Callable[[TrackWriter, Source], None]


def index_video(
    transactions: Transactions,
    path: Path,
    boxes: GivenBoxes,
    fps: float | None,
    options: Options,
) -> Indexed:
    if path.is_dir() and fps is None:
        raise PasserbyError(
            f"{path} is a folder: give fps, the rate at which its frames were taken."
        )
    indexer = VideoIndexer(transactions, path, boxes, fps, options)
    try:
        indexer.run()
    except UnreadableImageError as error:
        indexer.report.unreadable[error.source] = error.cause
    return indexer.report


class VideoIndexer:
    def __init__(
        self,
        transactions: Transactions,
        path: Path,
        boxes: GivenBoxes,
        fps: float | None,
        options: Options,
    ) -> None:
        self.transactions, self.path, self.options = transactions, path, options
        self._given, self._fps = boxes, fps
        self.report = Indexed()
        self._last_frame = 0

    @cached_property
    def footage(self) -> Footage:
        return open_footage(self.path, self._fps)

    @cached_property
    def boxes(self) -> BoxSource:
        return box_source(self._given, self.footage)

    @cached_property
    def origin(self) -> Origin:
        return footage_origin(self.footage, self.options.zone)

    @cached_property
    def fingerprint(self) -> str | None:
        """None for the default detector, so that a new default changes nothing that is stored."""
        if self._given is None:
            return None
        detector = self.boxes.threshold is not None
        if detector and self.boxes.fingerprint == box_source(None, self.footage).fingerprint:
            return None
        return self.boxes.fingerprint

    def run(self) -> None:
        real = os.path.realpath(self.path)
        if not is_storable(real):
            raise UnreadableImageError(real, "its name is not valid Unicode; rename it")
        if not self.path.exists():
            raise UnreadableImageError(str(self.path), "it is not a file")
        self.file = File(real, stamp_of(real))
        with self.transactions.reading() as settings:
            self.transactions.check_model(settings)
            seen = self._sources().seen(self.file)
        if not seen:
            parts = read_parts(self.transactions.secret, "footage", str(self.path))
            self.file = self.file._replace(parts=parts)
        self._boxes_file = _file_key(self.transactions.secret, self._given)
        self._format1 = Recogniser(
            self.transactions,
            self.file,
            self._fps,
            lambda: None if self._given is None else self.boxes.fingerprint,
        )
        with self.transactions.reading():  # most runs change nothing, and need wait for no writer
            sources = self._sources()
            source, step = self._plan(sources)
        if sources.changed():
            self.report = Indexed()
            with self.transactions.writing():
                source, step = self._plan(sources := self._sources())
                sources.save()
        if step:
            writer = TrackWriter(
                self.transactions, source, self.file, self.origin, self.options, self.report
            )
            step(writer, source)
        elif source.tracked and source.tracked.damage and not self.report.kept:
            self.report.damaged[real] = source.tracked.damage

    def _sources(self) -> Sources:
        sources = Sources(self.transactions.store, "footage", self.options)
        sources.load([self.file])
        return sources

    def _plan(self, sources: Sources) -> tuple[Source, Step | None]:
        """Bring the source up to date with the file, and say what tracking is left to do."""
        options, report, path = self.options, self.report, self.file.path
        cutoff = self.transactions.store.settings.cutoff
        source, relation = sources.identify(self.file, self._format1)
        if relation == Relation.SHORTER:
            if options.replace:
                return source, partial(self._replace, shorter=True)
            if source.names:
                report.kept[path] = (
                    f"it is only the start of what is indexed as {source.names.path}"
                )
            report.unchanged += not source.names
            return source, None
        if not source.id and self._too_old(cutoff):
            return source, None
        restored = options.restore and bool(source.erased)
        corrected = sources.meet(source, self.file, relation, report)
        corrected |= self._rezone(sources, source)
        report.corrected += corrected
        report.erased += len(source.erased)
        tracked = source.tracked = source.tracked or Tracked(self.fingerprint, self._fps)
        other = self._reads_otherwise(tracked)
        expired = source.expired
        if expired and expired.gone and not expired.stays_out(cutoff):
            expired.gone, restored = False, True
        if relation == Relation.GROWN or restored or (other and not source.names):
            tracked.complete = False
            tracked.settled = tracked.settled if relation == Relation.GROWN and not restored else 0
        if tracked.complete and not other:
            if expired and expired.gone and not source.names:
                report.expired += 1
                report.too_old[path] = too_old(expired.counted, FIRST_INDEXED)
            report.unchanged += not corrected and not report.expired
            return source, None
        source.thumbnails &= options.thumbnails
        if other and source.names:
            return source, self._replace
        if other:
            self._note_boxes(tracked)
            tracked.settled = 0
        return source, self._continue

    def _rezone(self, sources: Sources, source: Source) -> bool:
        """A zone that is given later corrects the time that was read from the path."""
        names, zone = source.names, self.options.zone
        if not (zone and names and names.given_start is None and names.path == self.file.path):
            return False
        start = infer_origin(self.path, zone, near=names.start).start
        return (
            start is not None
            and start != names.start
            and sources.reinfer(source, start, self.report)
        )

    def _reads_otherwise(self, tracked: Tracked) -> bool:
        """Whether other boxes or another rate are given than the footage was indexed with."""
        if tracked.damage or (self._fps is None and tracked.fps):
            self._fps = self._fps or tracked.fps
            self.footage = open_footage(self.path, self._fps, damaged=bool(tracked.damage))
        if tracked.format1:
            self._format1.settle(tracked)
        if self._given is not None and (self._boxes_file or 0) != tracked.boxes_file:
            if tracked.format1 or self.fingerprint != tracked.boxes:
                return True
            tracked.boxes_file = self._boxes_file
        return (  # most videos have timestamps, and ignore a rate
            self._fps != tracked.fps
            and open_footage(self.path, tracked.fps).duration != self.footage.duration
        )

    def _too_old(self, cutoff: float | None) -> bool:
        if cutoff is None:
            return False
        given = self.options.time
        start = self.origin.start if given is None else given
        if not self.footage.duration or start + self.footage.duration >= cutoff:
            return False
        self.report.expired = 1
        taken_from = self.origin.start_from if given is None else GIVEN
        self.report.too_old[self.file.path] = too_old(start, taken_from)
        return True

    def _continue(self, writer: TrackWriter, source: Source) -> None:
        """Each report is one transaction, so an interrupted run loses little."""
        assert source.tracked
        if settled := source.tracked.settled:
            log.info(f"Continuing {self.path} from {settled:.0f} s.")
        for entries, reached in self._tracked(writer, settled):
            writer.add(entries, partial(_advance, reached))
        writer.add([], self._finish)

    def _replace(self, writer: TrackWriter, source: Source, shorter: bool = False) -> None:
        """All or nothing, as only the whole result shows whether it covers as much."""
        reports = list(self._tracked(writer, 0))

        def finish(now: Source) -> None:
            assert now.tracked
            self._note_boxes(now.tracked)
            _advance(reports[-1][1] if reports else 0, now)
            self._finish(now)
            if shorter and self.file.parts and now.names:
                now.content, now.names.files = (
                    self.file.parts.content(),
                    {self.file.path: self.file.stamp},
                )

        if cause := writer.replace([entry for entries, _ in reports for entry in entries], finish):
            self.report.kept[self.file.path] = cause

    def _note_boxes(self, tracked: Tracked) -> None:
        tracked.boxes, tracked.boxes_file = self.fingerprint, self._boxes_file
        tracked.fps, tracked.format1 = self._fps, None

    def _finish(self, source: Source) -> None:
        assert source.tracked
        source.tracked.complete, source.tracked.damage = True, self.footage.damage

    def _tracked(self, writer: TrackWriter, start: float) -> Iterator[tuple[list[Entry], float]]:
        frames = self._shown(self.footage.frames(start))
        for progress in follow(frames, self.boxes, self.transactions.embedder):
            yield [self._entry(writer, passage) for passage in progress.passages], progress.settled
        if self.footage.damage:
            self.report.damaged[self.file.path] = self.footage.damage
        elif isinstance(self.boxes, MotFile) and self.boxes.last_frame > self._last_frame:
            log.warning(
                f"{self.boxes.name} has boxes up to frame {self.boxes.last_frame:,}, but "
                f"{self.path} ends at {self._last_frame:,}: do they belong together?"
            )

    def _shown(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        with progress_bar() as show:
            for frame in frames:
                self._last_frame = frame.number
                show(frame.seconds / (self.footage.duration or np.inf), f"Frame {frame.number:,}")
                yield frame

    def _entry(self, writer: TrackWriter, passage: Passage) -> Entry:
        entry = writer.entry(passage)
        if isinstance(self.footage, FrameFolder):
            file = self.footage.files[passage.best.frame - 1]
            entry.details.file = str(file.relative_to(self.path)), file_stamp(file.stat())
        return entry


def _file_key(secret: bytes, boxes: GivenBoxes) -> int | None:
    if isinstance(boxes, str | os.PathLike) and Path(boxes).is_file():
        path = os.path.realpath(boxes)
        return Keys(secret).file(ascii(path), stamp_of(path))
    return None


def _advance(settled: float, source: Source) -> None:
    assert source.tracked
    source.tracked.settled = float(settled)
