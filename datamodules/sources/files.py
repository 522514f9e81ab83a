"""Finding image files, and their masks, in a folder tree by id."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from datamodules.errors import UserError

EXTENSIONS = frozenset({"jpg", "jpeg", "png", "tif", "tiff", "bmp", "webp"})
# ISIC 2019 adds this to the names of the images that it shrank.
DOWNSAMPLED = "_downsampled"
MASK = "_segmentation"
_NOT_AN_IMAGE = "_superpixels"


class Files:
    """One scan of a folder tree, which opens no file. A folder that is not there holds nothing.

    `images` and `masks` map an id, which is a file's name less its extension, to absolute paths:
    those of a folder before those of its subfolders, and otherwise in order of name.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().absolute()
        images, masks = defaultdict(list), defaultdict(list)
        self._others: dict[str, str] = {}
        for entry in _walk(str(self.folder), set()):
            stem, extension = _split(entry.name)
            if not extension:
                self._others.setdefault(entry.name.lower(), entry.path)
            elif stem.lower().endswith(MASK):
                masks[stem[: -len(MASK)]].append(entry.path)
            elif not stem.lower().endswith(_NOT_AN_IMAGE):
                images[stem].append(entry.path)
        self.images: dict[str, list[str]] = dict(images)
        self.masks: dict[str, list[str]] = dict(masks)

    def matches(self, image_id: str) -> list[str]:
        """Every file that `X`, `X.jpg` or `sub/X.jpg` could mean. Several make it ambiguous."""
        folder, _, name = image_id.replace("\\", "/").removeprefix("./").rpartition("/")
        stem, extension = _split(name)
        paths = self.images.get(stem) or self.images.get(_twin(stem), [])
        if folder:
            paths = [path for path in paths if path.rpartition("/")[0].endswith(f"/{folder}")]
        if extension:
            paths = [path for path in paths if _split(path)[1] == extension] or paths
        return paths

    def image(self, image_id: str) -> str:
        """The first file that matches, or "". Public sets are often unpacked twice."""
        return next(iter(self.matches(image_id)), "")

    def mask(self, image_path: str) -> str:
        """The mask of an image file, or "". Its full-size twin's mask would not fit it."""
        folder, _, name = image_path.rpartition("/")
        paths = self.masks.get(_split(name)[0], [])
        beside = [path for path in paths if path.rpartition("/")[0] == folder]
        return next(iter(beside or paths), "")

    def named(self, *names: str) -> Path | None:
        """A file that is no image, such as a table, by the first of `names` that is there."""
        paths = (self._others.get(name.lower()) for name in names)
        return next((Path(path) for path in paths if path), None)


def bare_id(name: str) -> str:
    """What `X`, `X.jpg` and `X_downsampled` have in common."""
    return _split(name)[0].removesuffix(DOWNSAMPLED)


def _twin(stem: str) -> str:
    return stem.removesuffix(DOWNSAMPLED) if stem.endswith(DOWNSAMPLED) else stem + DOWNSAMPLED


def _split(name: str) -> tuple[str, str]:
    """The name less an image's extension, and that extension in lower case, or ""."""
    stem, _, extension = name.rpartition(".")
    return (stem, extension.lower()) if stem and extension.lower() in EXTENSIONS else (name, "")


def _walk(folder: str, seen: set[str]) -> Iterator[os.DirEntry[str]]:
    # Links may lead in a circle, or twice to one folder.
    real = os.path.realpath(folder)
    if real in seen:
        return
    top = not seen
    seen.add(real)
    try:
        with os.scandir(folder) as listing:
            entries = [e for e in listing if not e.name.startswith(".") and e.name != "__MACOSX"]
    except (FileNotFoundError, NotADirectoryError):
        return
    except PermissionError as error:
        if top:
            raise UserError(f"Cannot read the folder {folder}. Check its permissions.") from error
        # Such as lost+found. Listed images in it are reported as missing.
        return
    entries.sort(key=lambda entry: entry.name)
    folders = []
    for entry in entries:
        if entry.is_dir():
            folders.append(entry.path)
        else:
            yield entry
    for path in folders:
        yield from _walk(path, seen)
