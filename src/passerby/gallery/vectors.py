"""Adding vectors that the caller made. Each has a source of its own, known only by its name."""

import time
from collections.abc import Sequence

from numpy.typing import ArrayLike

from passerby.core.errors import PasserbyError
from passerby.core.times import Moment, timestamp
from passerby.gallery.arguments import checked_length
from passerby.gallery.erasure import erase
from passerby.gallery.keys import Keys
from passerby.gallery.marking import carry_over
from passerby.gallery.records import Box, Indexed, Options, is_storable
from passerby.gallery.stored import Details, Entry, Names, Source
from passerby.gallery.transactions import Transactions
from passerby.retrieval.similarity import unit_vectors


def add_vectors(
    transactions: Transactions,
    vectors: ArrayLike,
    sources: Sequence[str],
    fingerprint: str,
    options: Options,
    times: Sequence[Moment] | None,
    boxes: Sequence[Box] | None,
) -> Indexed:
    store, unit = transactions.store, unit_vectors(vectors)
    with transactions.reading() as settings:
        if fingerprint != settings.fingerprint:
            raise PasserbyError(
                f"These vectors are from another model than {store.name}'s, whose fingerprint "
                f"is {settings.fingerprint}: embed with the gallery's model."
            )
    checked_length(transactions.embedder, unit)
    if any(column is not None and len(column) != len(unit) for column in (sources, times, boxes)):
        raise PasserbyError(f"sources, times and boxes must each have {len(unit)} entries.")
    if not all(is_storable(str(source)) for source in sources):
        raise PasserbyError("A source must be valid Unicode, without NUL.")
    keys, now, latest = Keys(transactions.secret), time.time(), {}
    for row, name in enumerate(map(str, sources)):
        start = None if times is None else timestamp(times[row])
        names = Names({name: None}, None, now, options.camera, options.label, start)
        box = None if boxes is None else [float(value) for value in boxes[row]]
        source = Source(0, "live", names, [keys.name(name)])
        latest[name] = Entry(source, Details(0, now, box=box), unit[row], None)

    with transactions.writing() as settings:
        transactions.check_model(settings)
        cutoff = settings.cutoff
        kept = {name: e for name, e in latest.items() if cutoff is None or e.counted >= cutoff}
        alike = store.sources_by_key([entry.source.keys[0] for entry in kept.values()]).values()
        earlier = [s.id for s in alike if s.kind == "live" and s.names and s.names.path in kept]
        replaced = store.entries(store.of_sources(earlier))
        store.put_sources([entry.source for entry in kept.values()])
        ids = dict(zip(kept, store.insert(list(kept.values())), strict=True))
        if replaced:
            carry_over(store, {n: [ids[entry.names.path]] for n, entry in replaced.items()})
            erase(store, list(replaced), "replace")
    return Indexed(
        len(kept) - len(earlier), len(earlier), len(unit) - len(latest), len(latest) - len(kept)
    )
