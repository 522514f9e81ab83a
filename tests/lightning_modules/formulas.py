"""The papers' formulas in float64, one term at a time."""

from math import exp, log, sqrt
from statistics import mean

import numpy as np


def unit(vector):
    values = vector.tolist()
    return np.array(values) / sqrt(sum(x * x for x in values))


def bce(logits, labels):
    chances = [1 / (1 + exp(-z)) for z in logits.tolist()]
    return mean(-log(p if y else 1 - p) for p, y in zip(chances, labels, strict=True))


def nce(vectors, bank, candidates, temperature):
    terms = []
    for vector, rows in zip(vectors, candidates.tolist(), strict=True):
        own, *others = (exp(unit(vector) @ bank[row].tolist() / temperature) for row in rows)
        terms.append(-log(own / (own + sum(others))))
    return mean(terms)


def softmax(values, temperature):
    powers = [exp(x / temperature) for x in values.tolist()]
    return [power / sum(powers) for power in powers]


def dino(student, teacher, temperature):
    terms = []
    for seen, shown, image in np.ndindex(len(teacher), *student.shape[:2]):
        if seen != shown:
            guess, target = softmax(student[shown][image], temperature), teacher[seen][image]
            terms.append(-sum(t * log(s) for t, s in zip(target.tolist(), guess, strict=True)))
    return mean(terms)
