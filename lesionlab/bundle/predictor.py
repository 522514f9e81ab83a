"""Scores image files with an exported model, by the same steps as a run's own scoring."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from datamodules.errors import UserError
from datamodules.images import Preparation
from datamodules.loops import Track, in_parallel, untracked
from datamodules.samples import Samples
from datamodules.shards import Array
from datamodules.views.plain import PlainViews
from lesionlab import model_files as files
from lesionlab.bundle.decision import read_decision
from lesionlab.bundle.inputs import Named, image_files, mask_files, require_image
from lesionlab.bundle.scores import scores_table
from lesionlab.execution import hardware
from lesionlab.model import load_backbone, load_head
from lesionlab.store import verify
from lightning_modules.components.features import BATCH, extract

LEAST_CHUNK = 32  # images decoded together, while the chunk before them is scored


class Predictor:
    """What `lesionlab.load` gives. `decision.warnings` are the model card's warnings."""

    def __init__(self, folder: Named, *, fast: bool = False) -> None:
        folder = Path(folder)
        self.decision = read_decision(folder)
        described = files.describe(folder)
        if (folder / files.RECORD).exists():  # prediction can do without it
            verify(folder)
        self.preparation = Preparation(**described["preparation"])
        head = load_head(folder)
        if head is None:
            raise files.damaged(folder / files.MODEL)
        hardware.tune_process()
        self.device = hardware.choose_device()
        self.backbone, self.head = load_backbone(folder).to(self.device).eval(), head
        asked = hardware.choose_precision(self.device, "auto" if fast else 32, self.backbone.size)
        self.precision = hardware.PRECISIONS[asked]

    def predict(
        self,
        paths: Named | Iterable[Named],
        masks: Named | Iterable[Named] | None = None,
        track: Track = untracked,
    ) -> pd.DataFrame:
        """A row for each image, in order. One that cannot be read has an `error` and no score.

        `paths` are files or folders. Only a mask-crop model reads `masks`: a folder, or a file
        for each image.
        """
        images = image_files(paths)
        found = mask_files(images, masks) if self.preparation.crop == "mask" else [""] * len(images)
        outcomes = self._outcomes(list(zip(images, found, strict=True)))
        done = list(track(outcomes, len(images), f"scoring {len(images):,} images"))
        return scores_table(images, done, self.decision)

    def pixels(self, path: Named, mask: Named | None = None) -> Array:
        """One image as the network and the ONNX graph take it: float32 (3, S, S), in [0, 1]."""
        square = torch.tensor(self.preparation(Path(path), Path(mask) if mask else None))
        views = PlainViews(size=self.backbone.size)
        return views(square[None].permute(0, 3, 1, 2))["inputs"][0].numpy()

    def _outcomes(self, pairs: list[tuple[str, str]]) -> Iterator[float | str]:
        """Each image's logit, or its error. Two chunks of pixels are in memory at a time."""
        size = max(BATCH[self.device.type], LEAST_CHUNK)

        def decode(start: int) -> list[Array | str]:
            return list(in_parallel(self._square, pairs[start : start + size]))

        with ThreadPoolExecutor(1) as ahead:
            coming = ahead.submit(decode, 0)
            for start in range(0, len(pairs), size):
                chunk, coming = coming.result(), ahead.submit(decode, start + size)
                logits = self._logits([x for x in chunk if not isinstance(x, str)])
                yield from (x if isinstance(x, str) else next(logits) for x in chunk)

    def _square(self, pair: tuple[str, str]) -> Array | str:
        path, mask = pair
        try:
            require_image(path)
            return self.preparation(Path(path), Path(mask) if mask else None)
        except UserError as error:
            return str(error)

    @torch.no_grad()
    def _logits(self, squares: list[Array]) -> Iterator[float]:
        for features in extract(self.backbone, Samples(np.stack(squares)), self.precision):
            yield from self.head(features).tolist()
