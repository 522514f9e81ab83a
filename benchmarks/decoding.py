"""Filling the image cache against Pillow used plainly."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import pandas as pd
from PIL import Image

from benchmarks import photographs
from benchmarks.bench import CORES, Bench
from benchmarks.ledger import Row, at_least
from datamodules.cache import ImageCache
from datamodules.identity import digests
from datamodules.images import Preparation
from lesionlab.config.compose import settings_for

REPEATS = 3


def cache(bench: Bench) -> Iterator[Row]:
    """Filling the image cache from originals, in images/s on all cores.

    Ours includes hashing and writing. Pillow decodes and resizes, on a thread for each core. For
    a mask crop it also reads the mask and cuts out its box.
    """
    given, count = photographs.originals(bench), bench.sized(28 * CORES, 4)
    files = photographs.copies(given, bench.scratch / "decoding", count)
    masks = [photographs.mask_of(x) for x in islice(cycle(given), count)]
    data = settings_for(bench.job(Path(), "resnet18", "unused", "+experiment=tf"))["data"]
    crops: dict[str, list[Path | None]] = {"center": [None] * count}
    if all(mask.exists() for mask in masks):
        crops["mask"] = [photographs.mask_of(file) for file in files]
        for mask, file in zip(masks, files, strict=True):
            photographs.mask_of(file).write_bytes(mask.read_bytes())
    for crop, used in crops.items():
        work = (Preparation(data["size"], crop, data["margin"]), files, used)
        pairs = [
            [bench.apart(_warm, way, *work) for way in (_fill, _plain)] for _ in range(REPEATS)
        ]
        ours, pillow = (count / median(seconds) for seconds in zip(*pairs, strict=True))
        case = f"{crop} crop to {data['size']} px"
        yield {"case": case, "ours": ours, "Pillow": pillow, "ratio": at_least(ours / pillow, 2)}


def _warm(
    way: Callable[..., float], preparation: Preparation, files: list[Path], masks: list[Path | None]
) -> float:
    way(preparation, files[:1], masks[:1])  # a first call imports codecs
    return way(preparation, files, masks)


def _fill(preparation: Preparation, files: list[Path], masks: list[Path | None]) -> float:
    rows = pd.DataFrame({"path": map(str, files), "mask": [str(x or "") for x in masks]})
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        known = digests([*rows["path"], *rows["mask"]], Path(folder, "digests.json"))
        rows = rows.assign(digest=rows["path"].map(known), mask_digest=rows["mask"].map(known))
        ImageCache(Path(folder), preparation).images(rows)
        return time.perf_counter() - started


def _plain(preparation: Preparation, files: list[Path], masks: list[Path | None]) -> float:
    def decode(file: Path, mask: Path | None) -> None:
        image = Image.open(file).convert("RGB")
        box = Image.open(mask).getbbox() if mask else None
        image.resize((preparation.size, preparation.size), box=box)

    started = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(decode, files, masks))
    return time.perf_counter() - started
