"""Which lesions to ask about. A sampler returns `count` different rows of a `Survey`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Survey:
    """The model's view of the pool: a row for each lesion, in order of id, which breaks ties."""

    features: Floats  # (N, D)
    logits: Floats  # (N,) of melanoma
    source_logits: Floats  # (N,) of coming from the source; zeros if there is no discriminator

    @property
    def log_entropy(self) -> Floats:
        """Written so that it still ranks logits whose probability rounds to 0 or 1."""
        size = np.abs(self.logits)
        tail = np.exp(-np.minimum(size, 700))
        log_entropy: Floats = np.log(np.log1p(tail) / tail + size / (1 + tail)) - size
        return log_entropy


def aada(survey: Survey, count: int, rng: np.random.Generator) -> Rows:
    """Uncertain and unlike the source: the top of (1 - D) / D times entropy (Su et al., 2020)."""
    return _top(survey.log_entropy - survey.source_logits, count)


def entropy(survey: Survey, count: int, rng: np.random.Generator) -> Rows:
    return _top(survey.log_entropy, count)


def random(survey: Survey, count: int, rng: np.random.Generator) -> Rows:
    return rng.permutation(len(survey.logits))[:count]


def clue(survey: Survey, count: int, rng: np.random.Generator) -> Rows:
    """The lesion nearest each centre of an entropy-weighted k-means (Prabhu et al., 2021)."""
    from sklearn.cluster import KMeans

    weights = np.exp(np.maximum(survey.log_entropy - survey.log_entropy.max(), -30))
    clusters = KMeans(count, n_init=3, random_state=int(rng.integers(2**31)))
    distances = clusters.fit_transform(survey.features, sample_weight=weights)
    chosen: list[int] = []
    for to_centre in distances.T:
        to_centre[chosen] = np.inf
        chosen.append(int(to_centre.argmin()))
    return np.array(chosen, np.intp)


def badge(survey: Survey, count: int, rng: np.random.Generator) -> Rows:
    """k-means++ seeding on the last layer's gradients, from the largest (Ash et al., 2020)."""
    doubt = np.exp(-np.logaddexp(0, np.abs(survey.logits)))
    error = np.where(survey.logits > 0, -doubt, doubt)  # probability less predicted label
    gradients = error[:, None] * survey.features
    chosen = [int(np.square(gradients).sum(axis=1).argmax())]
    nearest = np.full(len(gradients), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, np.square(gradients - gradients[chosen[-1]]).sum(axis=1))
        weights = nearest + np.finfo(float).tiny  # identical lesions can still be drawn
        weights[chosen] = 0
        chosen.append(int(rng.choice(len(weights), p=weights / weights.sum())))
    return np.array(chosen, np.intp)


def _top(scores: Floats, count: int) -> Rows:
    return np.argsort(-scores, kind="stable")[:count]
