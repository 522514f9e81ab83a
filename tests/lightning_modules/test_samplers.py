from collections import Counter
from math import exp, log

import numpy as np
import pytest

from lightning_modules.components import samplers
from lightning_modules.components.samplers import Survey

ALL = [samplers.aada, samplers.entropy, samplers.random, samplers.clue, samplers.badge]


def survey(count=30):
    rng = np.random.default_rng(0)
    return Survey(rng.normal(size=(count, 3)), rng.normal(0, 3, count), rng.normal(0, 2, count))


def pick(sampler, pool, count, seed=0):
    return sampler(pool, count, np.random.default_rng(seed)).tolist()


def chance(logit):
    return 1 / (1 + exp(-logit))


def entropy(logit):
    return -sum(p * log(p) for p in (chance(logit), chance(-logit)))


def test_aada_and_entropy_take_the_top_of_the_papers_scores():
    pool = survey()
    doubt = [entropy(z) for z in pool.logits]
    novelty = [(1 - chance(z)) / chance(z) for z in pool.source_logits]
    assert pick(samplers.entropy, pool, 9) == sorted(range(30), key=lambda i: -doubt[i])[:9]
    assert (
        pick(samplers.aada, pool, 9) == sorted(range(30), key=lambda i: -novelty[i] * doubt[i])[:9]
    )


@pytest.mark.parametrize("sampler", [samplers.aada, samplers.entropy])
def test_saturated_logits_still_rank_and_ties_go_by_id(sampler):
    pool = Survey(np.zeros((6, 1)), np.array([900.0, -50, 800, 50, -40, 50]), np.zeros(6))
    assert pick(sampler, pool, 6) == [4, 1, 3, 5, 2, 0]


def test_clue_takes_the_lesion_nearest_each_entropy_weighted_centre():
    pool = survey()
    pool.features[:, 0] += 100 * (np.arange(30) % 3)
    expected, unweighted = set(), set()
    for cluster in (range(first, 30, 3) for first in range(3)):
        points, weights = pool.features[cluster], [entropy(pool.logits[i]) for i in cluster]
        for nearest, by in [(expected, weights), (unweighted, None)]:
            distances = np.linalg.norm(points - np.average(points, 0, by), axis=1)
            nearest.add(cluster[distances.argmin()])
    assert set(pick(samplers.clue, pool, 3)) == expected != unweighted


def test_badge_starts_at_the_largest_gradient_and_draws_by_squared_distance():
    pool = survey(5)
    pool.logits[:] /= 4
    gradients = [(chance(z) - (z > 0)) * x for z, x in zip(pool.logits, pool.features, strict=True)]
    first = max(range(5), key=lambda i: gradients[i] @ gradients[i])
    draws = Counter(tuple(pick(samplers.badge, pool, 3, seed)) for seed in range(1500))

    def share(row, chosen):
        gaps = [min(sum((g - gradients[i]) ** 2) for i in chosen) for g in gradients]
        return gaps[row] / sum(gaps)

    for second, third in np.ndindex(5, 5):
        expected = share(second, [first]) * share(third, [first, second])
        assert draws[first, second, third] / 1500 == pytest.approx(expected, abs=0.03)


def test_random_choice_is_uniform():
    pool = survey(5)
    counts = Counter(row for seed in range(1000) for row in pick(samplers.random, pool, 2, seed))
    assert [counts[row] for row in range(5)] == pytest.approx([400] * 5, abs=50)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("sampler", ALL)
def test_samplers_repeat_at_a_seed_and_never_ask_twice_even_among_identical_lesions(sampler):
    alike = Survey(np.ones((6, 2)), np.full(6, 900.0), np.zeros(6))
    assert sorted(pick(sampler, alike, 6)) == list(range(6))
    assert pick(sampler, survey(), 5) == pick(sampler, survey(), 5)
