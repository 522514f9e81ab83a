"""Chooses the lesions to ask about next, from unaugmented images and a model in eval mode."""

import json

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lesionlab.model import load_discriminator, load_head
from lesionlab.model_files import QUERIES
from lesionlab.stages.inputs import training_features
from lesionlab.stages.work import Machine, Work, built
from lightning_modules.components import samplers
from lightning_modules.components.heads import LinearHead


@torch.no_grad()
def run(work: Work, machine: Machine) -> None:
    rows, count = work.rows["candidates"], work.settings["count"]
    lesion, names = pd.factorize(rows["lesion"])
    rng = np.random.default_rng(work.settings["seed"])
    head, discriminator = load_head(work.parent), load_discriminator(work.parent)

    def by_lesion(values: Tensor) -> samplers.Floats:
        means: samplers.Floats = (
            pd.DataFrame(values.double().numpy()).groupby(lesion).mean().to_numpy()
        )
        return means if values.ndim > 1 else means[:, 0]

    if isinstance(head, LinearHead):
        embedded = head.embed(training_features(work, machine, rows))
        logits = head.classify(embedded)
        sides = discriminator(embedded) if discriminator else torch.zeros_like(logits)
        survey = samplers.Survey(*map(by_lesion, (embedded, logits, sides)))
        chosen = built(work.settings["sampler"], survey=survey, count=count, rng=rng)
    else:  # no source and no labels yet, so no opinion to go by
        chosen = rng.permutation(len(names))[:count]
    (work.output / QUERIES).write_text(json.dumps(names[chosen].tolist()), encoding="utf-8")
