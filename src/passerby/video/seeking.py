"""Starting in the middle of a long video at once, from a frame whose number is known."""

from collections.abc import Iterator
from itertools import dropwhile

from passerby.video.frame import Frame
from passerby.video.video_file import INDEXED, VideoFile

SEEKABLE = (*INDEXED, "avi")
EARLY = 0.5  # seconds to seek before a frame, as it is shown later than it is stored


class SeekingVideo(VideoFile):
    """`VideoFile.frames` counts every earlier packet to number a frame. This is told the number."""

    def frames_from(self, number: int, seconds: float) -> Iterator[Frame]:
        """The frames from this one on, which an earlier pass met at this time."""
        sought = self._sought(number, seconds, EARLY) if self._kind in SEEKABLE else iter(())
        if first := next(sought, None):
            yield first
            yield from sought
        else:
            yield from dropwhile(lambda frame: frame.number < number, self.frames(seconds))
