"""Changing a source's camera, label or clock, without embedding anything."""

from collections.abc import Collection, Sequence

from passerby.core.errors import PasserbyError
from passerby.core.times import timestamp
from passerby.gallery.records import Options
from passerby.gallery.store import Store, chunks
from passerby.gallery.stored import Names, Source


def contradicts(names: Names, options: Options) -> bool:
    return (
        options.camera not in (None, names.camera)
        or options.label not in (None, names.label)
        or options.time not in (None, names.start)
    )


def amend(store: Store, source: Source, options: Options) -> bool:
    """Take what the user says. If the time would expire a sighting, change nothing: False."""
    names, cutoff = source.names, store.settings.cutoff
    assert names
    if options.time is not None:
        if cutoff is not None and options.time < min(cutoff, names.start):
            entries = (
                e for c in chunks(store.of_source(source.id)) for e in store.entries(c).values()
            )
            if any(options.time + entry.details.start < cutoff for entry in entries):
                return False
        names.given_start = options.time
        if source.expired:
            source.expired.count_from(options.time)
    names.given_camera = options.camera or names.given_camera
    names.label = options.label or names.label
    return True


def refile(store: Store, sources: Collection[Source]) -> int:
    """After these sources are stored. Returns how many sightings they have."""
    ids = sorted(store.of_sources([source.id for source in sources]))
    for chunk in chunks(ids):
        store.refile(store.entries(chunk))
    return len(ids)


def correct(
    store: Store, sources: Sequence[Source], rename: str | None, shift: float, whole_camera: bool
) -> int:
    """Inside `writing`. With `whole_camera`, clips that come later take the new name too."""
    if rename and whole_camera and sources:
        _remember(store, [source.names for source in sources if source.names], rename)
    for source in sources:
        assert source.names
        start = timestamp(source.names.start + shift) if shift else None
        if not amend(store, source, Options(rename, None, start)):
            raise PasserbyError(
                f"That shift would put sightings of {source.names.path} past the retention "
                "period: check it, or forget them first. Nothing was changed."
            )
    store.put_sources(sources)
    return refile(store, sources)


def _remember(store: Store, names: list[Names], new: str) -> None:
    old = names[0].camera
    renames = {guess: new if name == old else name for guess, name in store.renames().items()}
    if old and any(each.inferred_camera == old for each in names):
        renames[old] = new
    store.put_renames({guess: name for guess, name in renames.items() if guess != name})
