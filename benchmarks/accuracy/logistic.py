"""The baseline for `adapt`: logistic regression on frozen DINOv2-S, with random target labels."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from datamodules.cache import ImageCache
from datamodules.images import Preparation
from datamodules.samples import Samples
from datamodules.shards import Array, Shards
from lesionlab import caches
from lesionlab.config.compose import settings_for
from lesionlab.execution import hardware
from lesionlab.planning.study import study
from lesionlab.results.records import Result
from lightning_modules.components.backbones import Backbone
from lightning_modules.components.features import extract

C, TARGET_WEIGHT = 0.01, 10


def predictions(job: Result, budgets: list[int]) -> Iterator[tuple[int, pd.DataFrame]]:
    """The scores of a job's target test part, after learning each number of the pool's lesions."""
    settings = settings_for(job.overrides)
    rows = study(settings, None, None)
    source, pool = rows.labelled(1, 0), rows.pool()
    test = rows.part(rows.target, "test").rename(columns={"id": "image_id"})
    known, asked, scored = (_features(x, settings.path("cache_dir")) for x in (source, pool, test))
    scaled = StandardScaler().fit(known).transform
    order = np.random.default_rng(job.split_seed).permutation(pool["lesion"].unique())
    for budget in budgets:
        answered = pool["lesion"].isin(order[:budget]).to_numpy()
        fit = LogisticRegression(C=C, max_iter=1000).fit(
            scaled(np.concatenate([known, asked[answered]])),
            np.concatenate([source["label"], pool["label"][answered]]),
            np.repeat([1, TARGET_WEIGHT], [len(source), answered.sum()]),
        )
        yield budget, test.assign(logit=fit.decision_function(scaled(scored)))


def _features(rows: pd.DataFrame, cache_dir: Path) -> Array:
    """The class token and the mean patch token of the central square."""
    images = ImageCache(caches.images(cache_dir), Preparation(256, "center", 0.0))
    shards, keys = Shards(cache_dir / "logistic", (768,), np.float32), images.keys(rows)

    def make(missing: list[str]) -> Iterator[tuple[str, Array]]:
        new = rows.drop_duplicates("digest").set_index("digest", drop=False).loc[missing]
        batches = extract(_backbone(), Samples(images.images(new)), torch.bfloat16)
        return zip(missing, (row for batch in batches for row in batch.numpy()), strict=True)

    shards.fill(keys, make)
    return shards.rows(keys)[:]


@cache
def _backbone() -> Backbone:
    hardware.tune_process()
    return Backbone("vit_small_patch14_dinov2.lvd142m", 224, "token_and_mean", pretrained=True)
