"""Any number of distinct JPEG files, copied from a few given or generated ones."""

from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from benchmarks.bench import Bench
from datamodules.errors import UserError


def small(bench: Bench) -> list[Path]:
    return _given(bench.images) if bench.images else generated(bench, bench.sized(256, 64), 1.0)


def originals(bench: Bench) -> list[Path]:
    if bench.originals:
        return _given(bench.originals)
    return generated(bench, bench.sized(2000, 200), 1.5)


def mask_of(image: Path) -> Path:
    return image.with_name(f"{image.stem}_segmentation.png")


def generated(bench: Bench, height: int, aspect: float) -> list[Path]:
    """Dark spots on mottled, grainy skin, with their masks."""
    folder, size = bench.scratch / f"generated-{height}", (round(height * aspect), height)
    if not folder.exists():
        folder.mkdir()
        rng = np.random.default_rng(0)
        for number in range(4):
            mask, reach = Image.new("L", size), 0.15 + 0.07 * number
            box = [side * (0.5 + sign * reach) for sign in (-1, 1) for side in size]
            ImageDraw.Draw(mask).ellipse(box, fill=255)
            mottle = Image.fromarray(rng.integers(150, 220, (24, 24, 3), np.uint8)).resize(size)
            pixels = np.asarray(mottle) - np.asarray(mask)[..., None] // 3
            pixels += rng.integers(0, 8, (height, size[0], 1), np.uint8)
            Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=95)
            mask.save(mask_of(folder / f"{number}.jpg"))
    return _given(folder)


def copies(photographs: list[Path], folder: Path, count: int) -> list[Path]:
    """Each has its own hash, from bytes after the end of its image."""
    folder.mkdir()
    files = [folder / f"{number:06d}.jpg" for number in range(count)]
    for file, photograph in zip(files, cycle(photographs)):
        file.write_bytes(photograph.read_bytes() + file.name.encode())
    return files


def table(photographs: list[Path], folder: Path, train: int, pool: int, held: int = 8) -> Path:
    """A table of the domains `source` and, with a pool, `target`. It is made once for a folder."""
    file = folder / "lesions.csv"
    if not file.exists():
        parts = [("source", "train")] * train + [("source", "val"), ("source", "test")] * held
        parts += [("target", "train")] * pool + [("target", "test")] * held * bool(pool)
        rows = pd.DataFrame(parts, columns=["domain", "split"])
        rows["image"] = [x.name for x in copies(photographs, folder, len(rows))]
        rows.assign(label=(rows.index % 3 == 0).astype(int)).to_csv(file, index=False)
    return file


def _given(folder: Path) -> list[Path]:
    if files := sorted(folder.absolute().glob("*.jpg")):
        return files
    raise UserError(f"{folder} holds no .jpg files. Give another folder, or none.")
