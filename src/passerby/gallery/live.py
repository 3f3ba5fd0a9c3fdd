"""Indexing a live camera, whose tracks are stored as they end."""

from passerby.core.progress import log
from passerby.gallery.origins import Origin
from passerby.gallery.records import Indexed, Options
from passerby.gallery.sources import File
from passerby.gallery.stored import Source, Tracked
from passerby.gallery.tracks import TrackWriter
from passerby.gallery.transactions import Transactions
from passerby.video.detections import BoxSource
from passerby.video.passages import Pace, follow
from passerby.video.streams import LiveCamera

LIVE = Pace(report=1, longest=120)
OUTAGE_SECONDS = 5.0  # without a frame, after which the open tracks are stored


def index_live(
    transactions: Transactions, camera: LiveCamera, boxes: BoxSource, options: Options
) -> Indexed:
    """Runs until the camera's `stop` is requested."""
    report = Indexed()
    source = Source(0, "live", thumbnails=options.thumbnails, tracked=Tracked())
    with transactions.writing() as settings:
        transactions.check_model(settings)
        transactions.store.put_sources([source])
    origin = Origin(camera.camera, camera.start, camera.start_from)
    writer = TrackWriter(transactions, source, File(camera.name, None), origin, options, report)
    log.info(f"Indexing {camera.name} as the camera {options.camera or camera.camera}.")
    while not camera.stop.requested:
        frames = camera.frames(OUTAGE_SECONDS)
        for passages, _ in follow(frames, boxes, transactions.embedder, LIVE):
            if passages:
                writer.add([*map(writer.entry, passages)], lambda _: None)
    if camera.dropped:
        log.info(f"{camera.name}: {camera.dropped:,} frames were dropped so as not to fall behind.")
    return report
