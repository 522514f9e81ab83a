"""From an image file to the square of pixels that is cached."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from datamodules.errors import UserError

WITH_MARGIN = ("mask", "lesion")
CROPS = (*WITH_MARGIN, "center", "pad")
MAX_PIXELS = 210_000_000
Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit would refuse the largest phone pictures
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Preparation:
    """How an image becomes a square of `size` pixels. Proportions are always kept.

    `mask` takes the lesion with `margin` of its length on each side, or the centre where the
    mask is empty. `lesion` does the same without a mask, by finding the lesion itself. `center`
    takes the largest central square, and `pad` adds black bars.
    """

    size: int
    crop: str
    margin: float

    @classmethod
    def of(cls, size: int, crop: str, margin: float) -> Self:
        """Without a margin where it has no effect, so that it is in no key."""
        return cls(size, crop, margin if crop in WITH_MARGIN else 0.0)

    def __call__(self, path: Path, mask: Path | None = None) -> NDArray[np.uint8]:
        """The (size, size, 3) pixels. A file that cannot be read whole raises `UserError`."""
        with _opened(path) as image:
            width, height = _upright_size(image)
            lesion = None
            if self.crop == "mask":
                if mask is None:
                    raise UserError(f"{path} has no mask, which a mask crop needs.")
                lesion = _lesion_box(mask, path, image)
            elif self.crop == "lesion":
                lesion = _found_box(path, width, height)
            box = self._square(width, height, lesion)
            # JPEG decodes faster at 1/2, 1/4 or 1/8 of its size.
            shrink = self.size / (box[2] - box[0])
            stored_width = image.width
            drafted = image.draft(None, (ceil(image.width * shrink), ceil(image.height * shrink)))
            scale = drafted[1][2] / stored_width if drafted else 1.0
            pixels = _upright_rgb(image)
        # With its black bars, the square around a very long image could exhaust the memory.
        if (factor := ceil((box[2] - box[0]) * scale / MAX_PIXELS**0.5)) > 1:
            pixels, scale = pixels.reduce(factor), scale / factor
        left, top, right, bottom = (side * scale for side in box)
        x, y = int(np.floor(left)), int(np.floor(top))
        padded = pixels.crop((x, y, ceil(right), ceil(bottom)))
        inner = (left - x, top - y, right - x, bottom - y)
        return np.asarray(padded.resize((self.size, self.size), Image.Resampling.BICUBIC, inner))

    def _square(self, width: int, height: int, lesion: Box | None) -> Box:
        left, top, right, bottom = lesion or (0, 0, width, height)
        side: float = max(width, height) if self.crop == "pad" else min(width, height)
        if lesion:
            length = max(right - left, bottom - top)
            # The margin gives way to the image's edge, but the lesion is never cut.
            side = max(length, min(length * (1 + 2 * self.margin), side))

        def start(centre: float, extent: int) -> float:
            inside = min(max(centre - side / 2, 0), extent - side)
            return inside if side <= extent else (extent - side) / 2

        x, y = start((left + right) / 2, width), start((top + bottom) / 2, height)
        return x, y, x + side, y + side


def open_image(path: Path) -> Image.Image:
    """The whole image, upright and in 8-bit RGB."""
    with _opened(path) as image:
        return _upright_rgb(image)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps raw TIFFs into memory and scrambles those that lie sideways.
        with path.open("rb") as stream, Image.open(stream) as image:
            if image.width * image.height > MAX_PIXELS:
                limit = f"{MAX_PIXELS // 10**6} megapixels"
                raise UserError(f"{path} is over the limit of {limit}. Scale it down.")
            yield image
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{path} cannot be read as an image: {error}") from error


def _upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit values at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")


def _orientation(image: Image.Image) -> int:
    return int(image.getexif().get(ExifTags.Base.Orientation, 1))


def _upright_size(image: Image.Image) -> tuple[int, int]:
    if image.format == "TIFF":  # Pillow reports a TIFF's size upright already
        return image.size
    return (image.height, image.width) if _orientation(image) in (5, 6, 7, 8) else image.size


def _found_box(path: Path, width: int, height: int) -> Box:
    from datamodules.finder import network  # planning imports this module, and must not load torch

    with _opened(path) as image:
        image.draft(None, (2 * network.SIDE, 2 * network.SIDE))
        left, top, right, bottom = network.find(_upright_rgb(image))
    return left * width, top * height, right * width, bottom * height


def _lesion_box(mask_path: Path, path: Path, image: Image.Image) -> Box | None:
    """The lesion's extent in the upright image. Masks may hold 0/1, 0/255 or soft values."""
    upright = _upright_size(image)
    with _opened(mask_path) as mask:
        if _upright_size(mask) != upright and mask.size == upright[::-1]:
            # Only a mask drawn on the stored pixels has their shape: turn it with them.
            mask.getexif()[ExifTags.Base.Orientation] = _orientation(image)
        ImageOps.exif_transpose(mask, in_place=True)
        if mask.size != upright:
            raise UserError(
                f"{mask_path} is {mask.width} x {mask.height} pixels, but its image {path.name} "
                f"is {upright[0]} x {upright[1]}."
            )
        grey = mask if mask.mode[0] in "IF" or mask.mode == "L" else mask.convert("L")
        # Most of a mask is zero, and Pillow finds the rest without copying it.
        x, y, *far = (grey.getbbox() if grey.mode == "L" else None) or (0, 0, *upright)
        values = np.asarray(grey.crop((x, y, far[0], far[1])))
    by_row, by_column = values.max(axis=1), values.max(axis=0)
    rows, columns = (np.flatnonzero(peak > by_row.max() / 2) for peak in (by_row, by_column))
    if not rows.size:
        return None
    rows, columns = rows + y, columns + x
    return float(columns[0]), float(rows[0]), float(columns[-1] + 1), float(rows[-1] + 1)
