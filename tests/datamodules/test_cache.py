import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from datamodules import shards
from datamodules.cache import ImageCache
from datamodules.errors import UserError
from datamodules.identity import identify
from datamodules.images import Preparation
from datamodules.loops import in_parallel
from datamodules.manifest import manifest
from datamodules.shards import Shards

KEYS = [str(number) for number in range(1, 8)]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_ROWS", 3)
    return Shards(tmp_path, (2,), np.uint8)


def fill(store):
    """Complete the store, check every row, and return the keys that had to be made."""
    made = []

    def make(keys):
        made.extend(keys)
        return ((key, np.full(2, int(key))) for key in keys)

    store.fill([*KEYS, "1"], make)
    assert store.rows(KEYS[::-1])[:].tolist() == [[number] * 2 for number in range(7, 0, -1)]
    return made


def test_rows_are_made_once_even_by_jobs_that_start_together(store):
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(fill, [store] * 3)) == [[], [], KEYS]
    assert store.rows(["7", "2", "7"])[np.array([2, 1])].tolist() == [[7, 7], [2, 2]]
    assert store.rows([]).shape == (0, 2)


def test_a_kill_while_writing_loses_only_the_open_shard(store, tmp_path):
    script = f"""
import os, pathlib, numpy as np
from datamodules import shards
shards.SHARD_ROWS = 3
def make(keys):
    for key in keys:
        yield (key, np.full(2, int(key))) if key != "6" else os._exit(9)
shards.Shards(pathlib.Path({str(tmp_path)!r}), (2,), np.uint8).fill({KEYS}, make)
"""
    killed = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert killed.returncode == 9
    assert list(tmp_path.glob(".*.tmp"))
    assert fill(store) == KEYS[3:]
    assert not list(tmp_path.glob(".*.tmp"))


@pytest.mark.parametrize("suffix", [".rows", ".keys"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 4)])
def test_a_damaged_shard_is_made_again_never_read_as_black(store, tmp_path, suffix, damage):
    fill(store)
    [listing] = (path for path in tmp_path.glob("*.keys") if '"5"' in path.read_text())
    damage(listing.with_suffix(suffix))
    assert fill(store) == ["4", "5", "6"]


def test_a_full_disk_is_refused_before_any_work(store, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=13))
    with pytest.raises(UserError, match="Make room"):
        store.fill(KEYS, pytest.fail)


def test_parallel_work_keeps_its_order():
    assert list(in_parallel(str, range(700))) == [str(number) for number in range(700)]


def listed(folder, mask=""):
    paths = sorted(folder.glob("*.jpg"))
    rows = pd.DataFrame({"id": [x.stem for x in paths], "path": map(str, paths), "mask": str(mask)})
    return identify(manifest(rows), folder / "digests.json")


def test_a_broken_image_is_named_before_training_and_a_replaced_one_is_read_anew(tmp_path):
    cache = ImageCache(tmp_path / "cache", Preparation(8, "center", 0))
    Image.new("L", (40, 30), 50).save(tmp_path / "a.jpg")
    Image.effect_noise((200, 200), 50).save(cut := tmp_path / "b.jpg")
    os.truncate(cut, cut.stat().st_size // 2)
    with pytest.raises(UserError, match=r"(?s)1 of the images.*b\.jpg cannot be read"):
        cache.images(listed(tmp_path))
    for level in (100, 200):
        Image.new("L", (40, 30), level).save(cut)
        os.utime(cut, (level, level))
        assert cache.images(listed(tmp_path))[:].mean(axis=(1, 2, 3)).tolist() == [50, level]


@pytest.mark.parametrize("name", ["a.jpg", "mask.png"])
def test_a_file_edited_after_hashing_is_not_cached_under_its_old_hash(tmp_path, name):
    cache = ImageCache(tmp_path / "cache", Preparation(32, "mask", 0))
    left = np.zeros((32, 64), np.uint8)
    left[:, :32] = 255
    for file in ("a.jpg", "mask.png"):
        Image.fromarray(left).save(tmp_path / file)
    hashed = listed(tmp_path, tmp_path / "mask.png")
    Image.fromarray(255 - left).save(tmp_path / name)
    with pytest.raises(UserError, match=f"{name} was changed .* Repeat the command"):
        cache.images(hashed)
    assert cache.images(listed(tmp_path, tmp_path / "mask.png"))[:].max() == 0
    Image.fromarray(left).save(tmp_path / name)
    assert cache.images(hashed)[:].min() == 255


def test_an_edit_that_keeps_a_files_size_and_time_is_noticed(tmp_path):
    file, found = tmp_path / "a.jpg", []
    for content in (b"one", b"two"):
        time.sleep(0.02)  # a file system's clock moves in ticks
        file.write_bytes(content)
        os.utime(file, (0, 0))
        found += listed(tmp_path)["digest"].tolist()
    assert found == [sha256(content).hexdigest()[:32] for content in (b"one", b"two")]


def test_another_mask_or_crop_gives_other_pixels(tmp_path):
    left = np.zeros((32, 64), np.uint8)
    left[:, :32] = 255
    Image.fromarray(left).save(tmp_path / "a.jpg")
    Image.fromarray(left).save(tmp_path / "left.png")
    Image.fromarray(255 - left).save(tmp_path / "right.png")
    for crop, mask, level in [("mask", "left", 255), ("mask", "right", 0), ("pad", "left", 64)]:
        cache = ImageCache(tmp_path / "cache", Preparation(32, crop, 0))
        pixels = cache.images(listed(tmp_path, tmp_path / f"{mask}.png"))[:]
        assert pixels.mean() == pytest.approx(level, abs=2)
