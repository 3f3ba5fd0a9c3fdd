"""The public face of a stored gallery: what adds to it and changes it. `reader.py` has the rest."""

from collections.abc import Callable, Iterable, Sequence, Sized
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from passerby.core.addresses import is_url
from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.images import ImageLike
from passerby.core.outputs import check_output
from passerby.core.stopping import Stop, stop_on_signals
from passerby.core.times import Duration, Moment, seconds
from passerby.gallery import marking
from passerby.gallery.arguments import (
    Ids,
    Sources,
    as_ids,
    as_options,
    as_shift,
    with_folders_opened,
)
from passerby.gallery.checking import check
from passerby.gallery.corrections import correct
from passerby.gallery.erasure import erase
from passerby.gallery.finding import find_sources
from passerby.gallery.pictures import index_pictures
from passerby.gallery.records import Box, Checked, Indexed, Pictures, checked_name
from passerby.gallery.reindexing import reindex
from passerby.gallery.reviewing import GalleryReviewer
from passerby.gallery.vectors import add_vectors
from passerby.runtime.embedder import Images, as_many

if TYPE_CHECKING:
    from passerby.video.detections import GivenBoxes


class Gallery(GalleryReviewer):
    """Sightings in a SQLite file or at a postgresql:// URL. Safe across threads and processes.

    Args:
        location: The file's path, or the URL.
        model: A model folder, a bundled model's name or an `Embedder`. Without it, the gallery's
            own model, and the default one for a new gallery.
        create: Make the gallery if it is not there.

    Example:
        >>> with Gallery("site.gallery") as gallery:
        ...     gallery.add("crops")
        ...     matches = gallery.search("query.jpg")
    """

    def add(
        self,
        images: Images,
        *,
        camera: str | None = None,
        label: str | None = None,
        time: Moment | None = None,
        thumbnails: bool = True,
        restore: bool = False,
        pictures: Pictures = "auto",
        zone: str | None = None,
    ) -> Indexed:
        """Add crops, or the people in whole scenes. A picture that is there is not added again.

        Args:
            images: Files, folders, PIL images or RGB arrays.
            camera: Their camera. It corrects crops that are there, as do `label` and `time`.
            label: Your own name for them.
            time: When they were taken.
            thumbnails: Store a small picture of each.
            restore: Also add those that were erased.
            pictures: "crops" or "scenes". With "auto", a file of a camera's frame size is a scene.
            zone: The time zone of the times in scenes' paths, such as "UTC". The default is local.

        Returns:
            What was done.

        Example:
            >>> gallery.add("crops/door", camera="door").added
        """
        options = as_options(
            camera, label, time, zone, pictures, thumbnails=thumbnails, restore=restore
        )
        many = as_many(images)
        each: Iterable[ImageLike] = (one for image in many for one in with_folders_opened(image))
        if isinstance(many, Sized):
            each = list(each)
        return index_pictures(
            self.transactions, each, len(each) if isinstance(each, Sized) else 0, options
        )

    def add_video(
        self,
        path: StrPath,
        detections: "GivenBoxes" = None,
        *,
        camera: str | None = None,
        label: str | None = None,
        time: Moment | None = None,
        fps: float | None = None,
        thumbnails: bool = True,
        restore: bool = False,
        replace: bool = False,
        zone: str | None = None,
    ) -> Indexed:
        """Add a sighting for each track. Footage that has grown or was interrupted is continued.

        Args:
            path: A video, or a folder of frames.
            detections: A MOT file, an array with its columns or a detector. Without it the bundled
                detector is used, and footage that is indexed already is left as it is.
            camera: Its camera. It corrects footage that is there, as do `label` and `time`.
            label: Your own name for its sightings.
            time: When it starts.
            fps: The rate of a folder of frames, or of a raw stream.
            thumbnails: Store a small picture of each track.
            restore: Also add the tracks that were erased.
            replace: Let these tracks take the place of stored ones that cover more.
            zone: The time zone of a time in its path, such as "UTC". The default is local.

        Returns:
            What was done.

        Example:
            >>> gallery.add_video("door.mp4", time="2027-01-31 09:00").added
        """
        from passerby.gallery.videos import index_video  # PyAV and SciPy are slow to import

        if is_url(str(path)):
            raise PasserbyError("add_video takes a file: for a live camera, use add_stream.")
        flags = {"thumbnails": thumbnails, "restore": restore, "replace": replace}
        options = as_options(camera, label, time, zone, "auto", **flags)
        return index_video(self.transactions, Path(path), detections, fps, options)

    def add_stream(
        self,
        url: str,
        detector: "GivenBoxes" = None,
        *,
        camera: str | None = None,
        label: str | None = None,
        thumbnails: bool = True,
        stop: Event | None = None,
        verify: bool = True,
    ) -> Indexed:
        """Add a sighting for each track that a live camera shows, through any outage.

        Args:
            url: rtsp:// or rtsps://, with any login. Its secrets are never stored.
            detector: A `Detector`, or a callable like it. The default is the bundled one.
            camera: The camera's name. The default is its address.
            label: Your own name for its sightings.
            thumbnails: Store a small picture of each track.
            stop: Set it to end the call. Without it, call from the main thread and press Ctrl-C.
            verify: An rtsps camera needs a trusted certificate.

        Returns:
            What was done.

        Example:
            >>> gallery.add_stream("rtsp://192.168.1.64/live", camera="door", stop=event)
        """
        from passerby.gallery.live import index_live
        from passerby.video.detections import live_boxes
        from passerby.video.streams import LiveCamera

        options, boxes = (
            as_options(camera, label, None, thumbnails=thumbnails),
            live_boxes(detector),
        )
        with (
            nullcontext(Stop(stop)) if stop else stop_on_signals() as stopping,
            LiveCamera(url, stopping, verify=verify) as connected,
        ):
            return index_live(self.transactions, connected, boxes, options)

    def add_vectors(
        self,
        vectors: ArrayLike,
        sources: Sequence[str],
        *,
        fingerprint: str,
        camera: str | None = None,
        label: str | None = None,
        times: Sequence[Moment] | None = None,
        boxes: Sequence[Box] | None = None,
    ) -> Indexed:
        """Add vectors that you made with the gallery's model.

        Args:
            vectors: An (N, D) array.
            sources: A name for each. It replaces an earlier vector of that name.
            fingerprint: Of the model that made them.
            camera: Their camera.
            label: Your own name for them.
            times: When each was seen. The default is now.
            boxes: Left, top, width and height for each.

        Returns:
            What was done.

        Example:
            >>> gallery.add_vectors(vectors, ["a", "b"], fingerprint=embedder.manifest.fingerprint)
        """
        options = as_options(camera, label, None)
        return add_vectors(self.transactions, vectors, sources, fingerprint, options, times, boxes)

    def forget(self, sighting: Ids | None = None, **conditions: Any) -> int:
        """Erase for good what `find` selects. Indexing their sources again leaves them out.

        Args:
            sighting: Ids.
            **conditions: As for `find`. A person's name goes with their last confirmed sighting.

        Returns:
            How many were erased.

        Example:
            >>> gallery.forget(camera="door", older_than="7d")
        """
        if any(value is not None for value in conditions.values()):
            ids = self.find(sighting=sighting, **conditions)
        elif sighting is not None:
            ids = as_ids(sighting)
        else:
            raise PasserbyError(
                "Say what to forget: sighting, person, source, label, camera, age or likeness."
            )
        with self.transactions.writing():
            name = conditions.get("person")
            marks = None if name is None else marking.look_up(self._store, name)
            if marks and not marks.confirmed:  # there is only the name to erase
                marking.remove(self._store, [marks.id])
            return erase(self._store, ids, "forget")

    def correct(
        self,
        *,
        camera: str | None = None,
        source: Sources | None = None,
        rename: str | None = None,
        shift: Duration | None = None,
    ) -> int:
        """Correct a camera's name or clock. Ids stay, and nothing is embedded.

        Args:
            camera: Correct this camera's sightings.
            source: Correct the sightings of these files, or of all below these folders.
            rename: Their camera's new name. If a whole camera is renamed, later clips follow.
            shift: What to add to their times, such as "90s" or "-1h".

        Returns:
            How many sightings were corrected.

        Example:
            >>> gallery.correct(camera="ch01", rename="door", shift="-1h")
        """
        if camera is None and source is None:
            raise PasserbyError("Say what to correct: --camera or --source.")
        if rename is None and shift is None:
            raise PasserbyError("Say how to correct it: --rename or --shift.")
        camera, rename = checked_name("camera", camera), checked_name("camera", rename)
        added = 0.0 if shift is None else as_shift(shift)
        with self.transactions.writing():
            sources = list(find_sources(self._store, source, camera=camera))
            return correct(self._store, sources, rename, added, whole_camera=source is None)

    @property
    def retention(self) -> timedelta | None:
        """Sightings older than this are erased whenever the gallery is opened or used."""
        with self.transactions.reading() as settings:
            return timedelta(seconds=settings.retention) if settings.retention else None

    @retention.setter
    def retention(self, period: Duration | None) -> None:
        with self.transactions.writing() as settings:
            settings.retention = None if period is None else seconds(period)

    def reindex(self, from_thumbnails: bool | Callable[[int], bool] = True) -> int:
        """Embed every sighting again with this object's model, which becomes the gallery's.

        Args:
            from_thumbnails: Whether a change of model may use the thumbnails of sightings whose
                sources are gone. A function is asked, with their number.

        Returns:
            How many sightings there are.

        Example:
            >>> Gallery("site.gallery", "accurate").reindex(from_thumbnails=False)
        """
        allow = from_thumbnails if callable(from_thumbnails) else lambda _: bool(from_thumbnails)
        return reindex(self.transactions, allow)

    def check(self, repair: bool = False) -> Checked:
        """Verify everything that is stored, and rebuild the search index if only it is damaged.

        Args:
            repair: Also erase damaged records, so that indexing their sources brings them back.

        Returns:
            What was found and what was mended.

        Example:
            >>> assert not gallery.check().faults
        """
        return check(self.transactions, repair)

    def copy(self, path: StrPath, overwrite: bool = False) -> None:
        """Copy a gallery's file safely, even while other programs write to it.

        Args:
            path: The new file.
            overwrite: Replace a file that is there.

        Example:
            >>> gallery.copy("backups/monday.gallery")
        """
        check_output(Path(path), overwrite=overwrite, inputs=[self.name])
        self.transactions.copy(Path(path))
