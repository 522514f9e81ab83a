import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from lesionlab.results.records import Evaluation, Result


def digest(*things):
    return hashlib.sha256(json.dumps(things).encode()).hexdigest()[:12]


def draws(*things):
    return np.random.default_rng(int(digest(*things), 16))


class FakeRuns:
    """A runs folder as jobs leave it, with predictions drawn at a chosen skill."""

    def __init__(self, folder):
        self.folder = folder

    def images(self, domain, split, n, prevalence, split_seed):
        rng = draws(domain, split)
        total = 2 * n
        images = pd.DataFrame(
            {
                "image_id": [f"{split}{i:05}" for i in range(total)],
                "group": [f"g{i // 2}" for i in range(total)],
                "domain": domain,
                "split": split,
                "label": (rng.random(total) < prevalence).astype(float),
                "logit": rng.normal(size=total),  # how hard the image is, for every model
                "age": rng.choice([np.nan, 25, 40, 50, 60, 80], total),
                "site": rng.choice(["", "head/neck", "torso", "upper extremity"], total),
                "sex": rng.choice(["female", "male"], total),
            }
        )
        return images.iloc[np.sort(draws(split_seed).permutation(total)[:n])]

    def evaluation(
        self, stage="finetune", *, recipe, seed=0, split_seed=0, skill=1.0, n=80, prevalence=0.2,
        domain="isic2017", split="test", round=None, labels=2000, left_out=0,
    ):  # fmt: skip
        key = digest(recipe, seed, split_seed, round, labels)
        path = self.folder / f"scores/{key}-{digest(domain, split)}.csv"
        if not path.exists():
            rows = self.images(domain, split, n, prevalence, split_seed)[left_out:]
            noise = draws(key).normal(size=len(rows))
            logit = skill * (1.5 * rows.label - 0.5) + 0.8 * rows.logit + 0.6 * noise - 1
            path.parent.mkdir(parents=True, exist_ok=True)
            rows.assign(logit=logit).to_csv(path, index=False)
        file = path.relative_to(self.folder).as_posix()
        asked = 10 * (round or 0)
        return Evaluation(
            stage, round, labels, asked, domain, split, left_out, digest(recipe), key, file
        )

    def job(self, experiment, evaluations, **fields):
        pretext = experiment.removeprefix("tf_")
        result = Result(
            **{
                "experiment": experiment, "data": "isic2017", "synthetic": False, "budget": "paper",
                "backbone": "resnet50.tv_in1k", "protocol": "inductive", "crop": "mask",
                "source": None, "target": None, "probe": None, "sampler": None, "augment": False,
                "pretext": pretext if pretext in ("jigsaw", "rotation") else None,
                "label_fraction": 1.0, "seed": 0, "pretext_seed": 0, "split_seed": 0,
                "overrides": [f"+experiment={experiment}"], "config": {}, "coverage": {},
                "notes": [], "evaluations": evaluations,
            } | fields
        )  # fmt: skip
        folder = self.folder / "results" / digest(result.to_json())
        folder.mkdir(parents=True)
        (folder / "result.json").write_text(result.to_json())
        return result

    def finetune(self, experiment, seed=0, recipe=None, scores=None, **fields):
        scores = {
            "recipe": recipe or [experiment, fields.get("augment", False)],
            "seed": seed,
            "split_seed": fields.get("split_seed", 0),
            "labels": round(2000 * fields.get("label_fraction", 1)),
        } | (scores or {})
        evaluations = [self.evaluation(**scores | {"split": split}) for split in ("val", "test")]
        fields = {"notes": ["finetune: kept epoch 3, the best on validation."]} | fields
        return self.job(experiment, evaluations, seed=seed, **fields)

    def adapt(self, experiment, target, seed=0, sampler=None, rounds=2, scores=None, **fields):
        def scored(stage, recipe, skill, **more):
            return [
                self.evaluation(
                    stage, recipe=recipe, skill=skill, seed=seed, domain=target, split=split,
                    **more, **scores or {},
                )
                for split in ("pool", "test")
            ]  # fmt: skip

        supervised = experiment == "sl_probe"
        evaluations = scored("classifier", supervised, 0.6 if supervised else 0.9)
        if experiment not in ("sl_probe", "dino_retrain"):
            evaluations += scored("dann", ["dann", target], 1.0)
        if sampler:
            start = {"stage": "aada", "round": 0, "recipe": digest([sampler, target])}
            evaluations += [Evaluation(**vars(dann) | start) for dann in evaluations[-2:]]
            for round in range(1, rounds + 1):
                evaluations += scored("aada", [sampler, target], 1 + round**0.5 / 5, round=round)
        fields |= {"data": "skin_domains", "crop": "center", "source": "H", "target": target}
        return self.job(experiment, evaluations, seed=seed, sampler=sampler, **fields)

    def predictions(self, result, index=-1):
        return pd.read_csv(self.folder / result.evaluations[index].predictions)


@pytest.fixture
def runs(tmp_path):
    return FakeRuns(tmp_path / "runs")
