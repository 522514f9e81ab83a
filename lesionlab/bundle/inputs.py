"""The image files that a user means, and their masks."""

# Unlike pathlib's, these tests never raise, so one unreachable file stops no other.
# ruff: noqa: PTH112, PTH113

from collections import Counter
from collections.abc import Iterable
from os import PathLike, fsdecode
from os.path import isdir, isfile
from pathlib import Path

from datamodules.errors import UserError
from datamodules.sources.files import EXTENSIONS, MASK, Files

Named = str | PathLike[str]


def image_files(paths: Named | Iterable[Named]) -> list[str]:
    """Files stay as typed, even missing ones. A folder gives its images and its subfolders'."""
    images = []
    for path in map(fsdecode, [paths] if isinstance(paths, str | PathLike) else paths):
        if not isdir(path):
            images.append(path)
            continue
        files = Files(Path(path))
        found = sorted(file for alike in files.images.values() for file in alike)
        if not found:
            raise UserError(f"{path} holds no images ({', '.join(sorted(EXTENSIONS))}).")
        images += [str(path / Path(file).relative_to(files.folder)) for file in found]
    return images


def mask_files(images: list[str], masks: Named | Iterable[Named] | None) -> list[str]:
    """Each image's mask, or "". `masks` is a folder to look in first, or a file for each image."""
    if masks is None:
        found = list(map(_beside, images))
    elif isinstance(masks, str | PathLike):
        found = _in_folder(images, Path(masks))
    else:
        found = list(map(fsdecode, masks))
        if len(found) != len(images):
            raise UserError(f"There are {len(images)} images and {len(found)} masks. Pair them.")
    if not any(found) and any(map(isfile, images)):
        raise UserError(
            f"This model was trained on crops around lesion masks, and none was found. Put "
            f"X{MASK}.png beside each X.jpg or in --masks DIR, or train with data.crop=center."
        )
    return found


def require_image(path: str) -> None:
    if not isfile(path):
        raise UserError(f"{path} is missing, out of reach or not a file.")
    if Path(path).stem.lower().endswith(MASK):
        raise UserError(f"{path} is a mask, not an image of a lesion.")


def _in_folder(images: list[str], folder: Path) -> list[str]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder that holds the masks.")
    masks, namesakes = Files(folder).masks, Counter(Path(image).stem for image in set(images))

    def own(image: Path) -> str:
        found = masks.get(image.stem, [])
        if len(found) > 1 or namesakes[image.stem] > 1:  # another lesion's mask would go unnoticed
            found = [x for x in found if Path(x).parent.name == image.absolute().parent.name]
        return found[0] if len(found) == 1 else ""

    return [own(Path(image)) or _beside(image) for image in images]


def _beside(image: str) -> str:
    stem = Path(image).parent / Path(image).stem
    files = (f"{stem}{MASK}.{extension}" for extension in ("png", *sorted(EXTENSIONS)))
    return next(filter(isfile, files), "")
