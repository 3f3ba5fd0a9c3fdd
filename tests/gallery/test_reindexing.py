import io

import numpy as np

from passerby import Gallery


def stored_vectors(gallery):
    with gallery.transactions.reading():
        return gallery.transactions.store.vectors(gallery.transactions.store.ids("sightings"))[1]


def test_reindex_reads_tracks_from_their_video(location, gallery, video, boxes, other_model):
    gallery.add_video(video, boxes, thumbnails=False)
    before = stored_vectors(gallery)
    assert gallery.reindex() == 4
    assert np.allclose(stored_vectors(gallery), before, atol=1e-5)
    with (
        Gallery(location, other_model) as moved,
        Gallery(video.with_name("fresh"), other_model) as fresh,
    ):
        moved.reindex()
        fresh.add_video(video, boxes)
        assert ((stored_vectors(moved) * stored_vectors(fresh)).sum(axis=1) > 0.99).all()


def test_reindex_makes_no_vector_worse_unasked(cli, site, video, boxes, other_model, monkeypatch):
    site.add_video(video, boxes)
    before = stored_vectors(site)
    video.unlink()
    cli("reindex", site.name)
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "--yes" in cli.error("reindex", site.name, "--model", other_model.folder)
    assert np.array_equal(stored_vectors(site), before)
    cli("reindex", site.name, "--model", other_model.folder, "--yes")
    assert stored_vectors(site).shape == (4, 64)
