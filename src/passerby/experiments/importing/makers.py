"""What each maker's models expect of a picture."""

from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from passerby.core.errors import PasserbyError
from passerby.core.images import Pixels

Maker = Literal["torchreid", "fast-reid", "open-model-zoo"]
Channels = Literal["rgb", "bgr"]
Triple = tuple[float, float, float]

USUAL_SIZE = (256, 128)  # all three makers', for a file that does not state its own


class Preprocessing(msgspec.Struct, frozen=True, kw_only=True):
    """Pixels go from 0 to `pixel_range`, and then each channel becomes (value − mean) / std."""

    channels: Channels
    pixel_range: Literal[1, 255]
    mean: Triple = (0, 0, 0)  # in the order of `channels`
    std: Triple = (1, 1, 1)

    @property
    def offset(self) -> NDArray[np.float32]:
        """`mean`, for pixels from 0 to 255."""
        return np.array(self.mean, np.float32) * (255 // self.pixel_range)

    @property
    def divisor(self) -> NDArray[np.float32]:
        """`std`, for pixels from 0 to 255."""
        return np.array(self.std, np.float32) * (255 // self.pixel_range)

    @property
    def keeps_values(self) -> bool:
        return not self.offset.any() and bool((self.divisor == 1).all())

    def __call__(self, crops: Pixels) -> NDArray[np.float32]:
        ordered = crops[..., ::-1] if self.channels == "bgr" else crops
        return (ordered - self.offset) / self.divisor


MAKERS: dict[Maker, Preprocessing] = {
    "torchreid": Preprocessing(
        channels="rgb", pixel_range=1, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)
    ),
    # These two normalise inside their graphs.
    "fast-reid": Preprocessing(channels="rgb", pixel_range=255),
    "open-model-zoo": Preprocessing(channels="bgr", pixel_range=255),
}


def choose_preprocessing(maker: Maker | None, stated: dict[str, object]) -> Preprocessing:
    """The maker's, with the fields that the user has stated in their place."""
    if maker is None and not {"channels", "pixel_range"} <= stated.keys():
        raise PasserbyError(
            f"Say what the model expects: give --from ({', '.join(MAKERS)}), or for another "
            "maker --channels and --pixel-range, with any --mean and --std."
        )
    known = msgspec.structs.asdict(MAKERS[maker]) if maker else {}
    try:
        chosen = msgspec.convert(known | stated, Preprocessing)
    except msgspec.ValidationError as error:
        raise PasserbyError(f"Bad preprocessing option: {error}.") from error
    if not np.isfinite([chosen.mean, chosen.std]).all() or min(chosen.std) <= 0:
        raise PasserbyError("--mean and --std must be finite, and --std above 0.")
    # Makers print these on either scale, and the wrong one would ruin every vector in silence.
    largest_mean, largest = max(map(abs, chosen.mean)), max(*chosen.mean, *chosen.std)
    if largest > chosen.pixel_range or (chosen.pixel_range == 255 and 0 < largest_mean < 1):
        raise PasserbyError(
            f"The mean {chosen.mean} and std {chosen.std} do not suit pixels from 0 to "
            f"{chosen.pixel_range}: give --mean, --std and --pixel-range on one scale."
        )
    return chosen
