"""The command that shows the product on drawn people."""

from pathlib import Path

from passerby.cli.options import Json, Model, Overwrite
from passerby.cli.results import print_results_json, print_results_table
from passerby.core.progress import log

WALKERS = {"door_2027-01-04_09-00-00.mp4": (1, 2, 3), "hall_2027-01-04_09-00-20.mp4": (5, 3, 6)}
IN_BOTH = 3


def demo(
    *,
    out: Path = Path("passerby-demo"),
    overwrite: Overwrite = False,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Draw some pedestrians, find them among crops and in two videos, and save result sheets.

    Parameters
    ----------
    out
        The folder for the drawings, the videos and the sheets.
    """
    from tempfile import TemporaryDirectory

    from passerby.core.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, images_in
    from passerby.core.outputs import write_outputs
    from passerby.datasets.drawn import draw_dataset
    from passerby.datasets.drawn_videos import draw_video
    from passerby.gallery.gallery import Gallery
    from passerby.runtime.embedder import Embedder
    from passerby.search.searching import make_queries, search_folder, search_gallery
    from passerby.search.sheets import save_results
    from passerby.visualisation.saving import check_picture

    embedder, sheets = Embedder(model), (out / "sheet.png", out / "videos.png")
    for sheet in sheets:
        check_picture(sheet, overwrite)
    with TemporaryDirectory() as name:
        draw_dataset(folder := Path(name), train=0, test=24, cameras=4, shots=1)
        (folder / "videos").mkdir()
        for camera, (video, people) in enumerate(WALKERS.items(), start=1):
            draw_video(folder / "videos" / video, camera, people)
        made = images_in(folder, IMAGE_SUFFIXES + VIDEO_SUFFIXES)
        files = {out / path.relative_to(folder): path.read_bytes() for path in made}
        write_outputs(files, overwrite=overwrite)
        log.info("Drew 24 people in 4 cameras, and two videos. Searching the crops for 5 people.")
        pictures = {str(path): path for path in files if path.match("query/000[1-5]_*")}
        queries = make_queries(embedder, pictures, [], False)
        crops = [path for path in files if path.parent.name == "bounding_box_test"]
        among_crops = search_folder(embedder, queries, crops, 10, False, 0)
        log.info(f"Indexing the videos, and searching them for person {IN_BOTH}.")
        with Gallery(folder / "demo.gallery", embedder) as gallery:
            for video in WALKERS:
                gallery.add_video(out / "videos" / video)
            in_videos = search_gallery(gallery, [queries[IN_BOTH - 1]], 10)
    try:
        if json:
            print_results_json(among_crops + in_videos)
        else:
            print_results_table(among_crops)
            print()
            print_results_table(in_videos)
    finally:  # also when a pipe closes early
        for results, sheet in zip((among_crops, in_videos), sheets, strict=True):
            save_results(results, sheet, overwrite)
