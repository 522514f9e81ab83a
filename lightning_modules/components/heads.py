"""The networks that sit on a backbone's features."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def in_fp32(tensor: Tensor) -> torch.autocast:
    """Leave mixed precision on the tensor's device. Half-precision scores would tie."""
    return torch.autocast(tensor.device.type, enabled=False)


class LinearHead(nn.Module):
    """Features (B, width) -> melanoma logits (B,), in fp32.

    Before the linear layer come a fixed standardisation and, optionally, a residual bottleneck.
    Both start as the identity.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int, bottleneck: int = 0) -> None:
        super().__init__()
        self.width, self.hidden = width, 0
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.bottleneck: nn.Module | None = None
        self.add_bottleneck(bottleneck)
        self.linear = nn.Linear(width, 1)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def add_bottleneck(self, hidden: int) -> None:
        if hidden and self.bottleneck is None:
            self.hidden = hidden
            out = nn.Linear(hidden, self.width)
            nn.init.zeros_(out.weight)
            nn.init.zeros_(out.bias)
            self.bottleneck = nn.Sequential(*_hidden_layer(self.width, hidden), out)

    def standardise(self, features: Tensor) -> None:
        self.mean, self.scale = moments(features)

    def embed(self, features: Tensor) -> Tensor:
        """The features that the linear layer sees, and that adaptation aligns."""
        with in_fp32(features):
            embedded = (features.float() - self.mean) / self.scale
            if self.bottleneck is not None:
                embedded = embedded + self.bottleneck(embedded)
            return embedded

    def classify(self, embedded: Tensor) -> Tensor:
        with in_fp32(embedded):
            logits: Tensor = self.linear(embedded).squeeze(1)
            return logits

    def forward(self, features: Tensor) -> Tensor:
        return self.classify(self.embed(features))


def moments(features: Tensor) -> tuple[Tensor, Tensor]:
    """Each feature's mean and spread. A floor keeps nearly constant ones from being blown up."""
    spread, mean = torch.std_mean(features, dim=0, correction=0)
    return mean, spread.clamp(min=max(0.05 * float(spread.mean()), 1e-6))


class Discriminator(nn.Module):
    """Embedded features (B, width) -> the logit (B,) that an image is from the labelled side."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_hidden_layer(width, hidden), *_hidden_layer(hidden, hidden), nn.Linear(hidden, 1)
        )

    def forward(self, embedded: Tensor) -> Tensor:
        logits: Tensor = self.layers(embedded).squeeze(1).float()
        return logits


class DINOHead(nn.Module):
    """Features (B, width) -> cosines (B, prototypes) with weight-normalised prototypes."""

    def __init__(self, width: int, hidden: int, bottleneck: int, prototypes: int) -> None:
        super().__init__()
        layers = [
            nn.Linear(width, hidden),
            nn.Linear(hidden, hidden),
            nn.Linear(hidden, bottleneck),
        ]
        for layer in layers:
            nn.init.trunc_normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)
        self.mlp = nn.Sequential(layers[0], nn.GELU(), layers[1], nn.GELU(), layers[2])
        self.last = nn.Linear(bottleneck, prototypes, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        projected = self.mlp(features)
        with in_fp32(projected):
            return F.linear(F.normalize(projected.float()), F.normalize(self.last.weight))


def _hidden_layer(inputs: int, outputs: int) -> tuple[nn.Module, ...]:
    return nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU()
