"""Paper 1's probes: fitted by scikit-learn, then kept as plain tensors.

That way a stored probe needs no pickle, opens under any later scikit-learn, and is scored and
exported like any other head. Each function takes features (N, D) and labels (N,).
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from lightning_modules.components.heads import LinearHead, moments


class Fitted(nn.Module):
    """A head that is all buffers: features (B, D) -> logits (B,)."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)


class NeighbourHead(Fitted):
    points: Tensor
    labels: Tensor
    ranks: Tensor  # one entry for each neighbour

    def forward(self, features: Tensor) -> Tensor:
        count = self.ranks.shape[0]
        near = _squared_distances(features, self.points).topk(count, largest=False).indices
        return _vote_logit(self.labels[near].sum(dim=1), count)


class KernelHead(Fitted):
    mean: Tensor
    scale: Tensor
    support: Tensor
    coefficients: Tensor
    intercept: Tensor
    gamma: Tensor

    def forward(self, features: Tensor) -> Tensor:
        distances = _squared_distances((features - self.mean) / self.scale, self.support)
        return torch.exp(-self.gamma * distances) @ self.coefficients + self.intercept


class ForestHead(Fitted):
    """All trees' nodes in one list. A leaf is its own child."""

    roots: Tensor
    levels: Tensor  # one entry for each level of the deepest tree
    feature: Tensor
    threshold: Tensor
    left: Tensor
    right: Tensor
    share: Tensor

    def forward(self, features: Tensor) -> Tensor:
        nodes = self.roots.expand(features.shape[0], -1)
        for _ in range(self.levels.shape[0]):
            below = features.gather(1, self.feature[nodes]) <= self.threshold[nodes]
            nodes = torch.where(below, self.left[nodes], self.right[nodes])
        return _vote_logit(self.share[nodes].sum(dim=1), self.roots.shape[0])


def knn(features: Tensor, labels: Tensor, *, neighbours: int) -> NeighbourHead:
    ranks = torch.arange(min(neighbours, len(labels)))
    return NeighbourHead({"points": features, "labels": labels, "ranks": ranks})


def sigmoid(features: Tensor, labels: Tensor, *, c: float) -> LinearHead:
    """Logistic regression on standardised features; a smaller `c` is a stronger penalty."""
    from sklearn.linear_model import LogisticRegression

    head = LinearHead(features.shape[1])
    head.standardise(features)
    fit = LogisticRegression(C=c, max_iter=2000).fit(head.embed(features).numpy(), labels.numpy())
    head.linear.weight.data = _floats(fit.coef_)
    head.linear.bias.data = _floats(fit.intercept_)
    return head


def svm(features: Tensor, labels: Tensor, *, c: float, standardise: bool) -> KernelHead:
    """An RBF machine, whose decision value stands for the logit."""
    from sklearn.svm import SVC

    mean, scale = moments(features) if standardise else (torch.zeros(1), torch.ones(1))
    points = (features - mean) / scale
    gamma = 1 / (points.shape[1] * points.var(correction=0))
    fit = SVC(C=c, kernel="precomputed")
    fit.fit(torch.exp(-gamma * _squared_distances(points, points)).numpy(), labels.numpy())
    return KernelHead(
        {
            "mean": mean,
            "scale": scale,
            "support": points[fit.support_],
            "coefficients": _floats(fit.dual_coef_[0]),
            "intercept": _floats(fit.intercept_),
            "gamma": gamma,
        }
    )


def forest(features: Tensor, labels: Tensor, *, trees: int, seed: int) -> ForestHead:
    from sklearn.ensemble import RandomForestClassifier

    fit = RandomForestClassifier(trees, random_state=seed % 2**32, n_jobs=torch.get_num_threads())
    grown = [tree.tree_ for tree in fit.fit(features.numpy(), labels.numpy()).estimators_]
    sizes = [tree.node_count for tree in grown]
    roots = np.cumsum([0, *sizes[:-1]])

    def joined(field: str) -> Tensor:
        return torch.from_numpy(np.concatenate([getattr(tree, field) for tree in grown]))

    def children(field: str) -> Tensor:
        local, offset = joined(field), torch.from_numpy(np.repeat(roots, sizes))
        return torch.where(local < 0, torch.arange(len(local)), local + offset)

    return ForestHead(
        {
            "roots": torch.from_numpy(roots),
            "levels": torch.arange(max(tree.max_depth for tree in grown)),
            "feature": joined("feature").clamp(min=0),
            "threshold": joined("threshold").float(),
            "left": children("children_left"),
            "right": children("children_right"),
            "share": joined("value")[:, 0, 1].float(),
        }
    )


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    centre = b.mean(dim=0)  # the expanded square loses digits far from the origin
    a, b = a - centre, b - centre
    return a.square().sum(1, keepdim=True) + b.square().sum(1) - 2 * a @ b.T


def _vote_logit(votes: Tensor, voters: int) -> Tensor:
    """Half a vote for each side keeps a unanimous logit finite, and moves no ranking."""
    return torch.log((votes + 0.5) / (voters - votes + 0.5))


def _floats(array: object) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)
