"""Starting in the middle of a long video at once, from a frame whose number is known."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile

import av

from passerby.video.container import container_of, open_video, packets
from passerby.video.frame import Frame
from passerby.video.video_file import INDEXED, SAME_TIME, VideoFile

SEEKABLE = (*INDEXED, "avi")


class SeekingVideo(VideoFile):
    """`VideoFile.frames` counts every earlier packet to number a frame. This is told the number."""

    def frames_from(self, number: int, seconds: float) -> Iterator[Frame]:
        """The frames from this one on, which an earlier pass met at this time."""
        sought = self._sought(number, seconds) if self._kind in SEEKABLE else iter(())
        if first := next(sought, None):
            yield first
            yield from sought
        else:
            yield from dropwhile(lambda frame: frame.number < number, self.frames(seconds))

    def _sought(self, number: int, seconds: float) -> Iterator[Frame]:
        """Nothing, unless seeking finds a frame at exactly that time."""
        with open_video(self.path) as stream, suppress(av.FFmpegError):
            first = next(self._decode(stream, packets(stream)), None)
            if first is None or (origin := self._stamp(first)) is None:
                return
            # A frame is shown later than it is stored, so start a little early.
            early = origin + max(seconds - 0.5, 0)
            container_of(stream).seek(int(early / self._tick), stream=stream)
            now, count = None, 0
            for decoded in self._decode(stream, packets(stream)):
                stamp = self._stamp(decoded)
                if now is not None:
                    now = now + 1 / self._rate if stamp is None else stamp - origin
                elif stamp is None or stamp - origin > seconds + SAME_TIME:
                    return
                elif stamp - origin > seconds - SAME_TIME:
                    now = seconds
                else:
                    continue
                yield self._frame(number + count, now, decoded, stream)
                count += 1
