"""The HTTP search, from another process on loopback."""

import subprocess
import sys
import tempfile
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.common import like_real, real_vectors, timed
from benchmarks.gallery import fill
from passerby import Gallery
from passerby.datasets import read_dataset


def main(data: Path, sightings: int = 100_000) -> None:
    """Searches with real crops, by one client and by 20 at once."""
    real = real_vectors(data)
    pictures = [
        b64encode(crop.path.read_bytes()).decode() for crop in read_dataset(data).query[:400]
    ]
    with tempfile.TemporaryDirectory() as folder:
        with Gallery(location := Path(folder, "web.gallery")) as gallery:
            fill(
                gallery,
                like_real(real["gallery_vectors"], real["gallery_ids"], sightings, 0),
                0,
                sightings,
            )
        words = [sys.executable, "-m", "passerby", "serve", location, "--port", "0"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
            try:
                url, token = server.stdout.readline().strip().split("#token=")
                client = httpx.Client(
                    base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False
                )

                def search(picture: str) -> tuple[float, httpx.Response]:
                    return timed(
                        lambda: client.post("api/search", json={"images": [{"data": picture}]})
                    )

                for clients in (1, 20):
                    with ThreadPoolExecutor(clients) as pool:
                        seconds, answers = timed(lambda pool=pool: list(pool.map(search, pictures)))
                    middle, slow = 1000 * np.percentile([wait for wait, _ in answers], [50, 99])
                    errors = sum(answer.status_code != 200 for _, answer in answers)
                    print(
                        f"{clients} client(s): median {middle:.0f} ms, 99% {slow:.0f} ms, "
                        f"{len(answers) / seconds:.0f} searches/s, {errors} errors"
                    )
            finally:
                server.terminate()
