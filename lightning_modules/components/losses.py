"""The methods' losses, as plain functions. All compute in fp32."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.components.heads import in_fp32


def nce_loss(vectors: Tensor, bank: Tensor, candidates: Tensor, temperature: float) -> Tensor:
    """PIRL's contrastive loss of vectors (B, D) against a bank (N, D) of unit rows.

    Each row of `candidates` (B, 1 + K) holds the image's own bank row, then its negatives.
    """
    with in_fp32(vectors):
        similarity = (F.normalize(vectors.float()) @ bank.T).gather(1, candidates)
        return -(similarity / temperature).log_softmax(dim=1)[:, 0].mean()


def dino_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """Mean cross-entropy over pairs of different views.

    `student` is outputs (V, B, K), whose first G views are the ones for which `teacher` holds
    probabilities (G, B, K).
    """
    log_student = (student.float() / temperature).log_softmax(dim=2)
    every_pair = (teacher.sum(dim=0) * log_student.sum(dim=0)).sum()
    same_view = (teacher * log_student[: len(teacher)]).sum()
    return (same_view - every_pair) / (len(teacher) * (len(student) - 1) * student.shape[1])


def domain_loss(source_logits: Tensor, target_logits: Tensor) -> Tensor:
    """The mean of the two domains' binary cross-entropies. The source is class 1."""
    return (F.softplus(-source_logits).mean() + F.softplus(target_logits).mean()) / 2


def coral_loss(source: Tensor, target: Tensor) -> Tensor:
    """The squared distance between two sets' covariances, over 4 D^2 (Sun and Saenko, 2016)."""
    with in_fp32(source):
        centred = [x.float() - x.float().mean(dim=0) for x in (source, target)]
        first, second = (x.T @ x / max(len(x) - 1, 1) for x in centred)
        return (first - second).square().mean() / 4


def spectral_penalty(source: Tensor, target: Tensor) -> Tensor:
    """The sum of each set's largest squared singular value (BSP; Chen et al., 2019)."""
    with in_fp32(source):
        first, second = (torch.linalg.svdvals(x.float())[0] for x in (source, target))
        penalty: Tensor = first.square() + second.square()
        return penalty


def class_confusion(logits: Tensor, temperature: float) -> Tensor:
    """Minimum class confusion (Jin et al., 2020) of target logits (B,), each read as (0, z)."""
    with in_fp32(logits):
        log_p = (torch.stack([torch.zeros_like(logits), logits], 1) / temperature).log_softmax(1)
        p = log_p.exp()
        weights = 1 + (p * log_p).sum(dim=1, keepdim=True).exp().detach()
        confusion = F.normalize((p * weights).T @ p, p=1, dim=1)
        return (confusion.sum() - confusion.trace()) / 2


class _Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, strength: float) -> Tensor:
        ctx.strength = strength
        return features.view_as(features)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return -ctx.strength * gradients[0], None


def reverse_gradient(features: Tensor, strength: float) -> Tensor:
    """The identity, whose gradient is multiplied by `-strength`."""
    reversed_features: Tensor = _Reversal.apply(features, strength)
    return reversed_features
