"""Capsule layers, shared by every architecture. A capsule is a vector whose length is the strength of a feature."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Squash = Callable[[Tensor], Tensor]


def length(capsules: Tensor) -> Tensor:
    """[..., dim] -> [..., 1]. Unlike a plain norm, it has a gradient at zero."""
    return (capsules.square().sum(-1, keepdim=True) + 1e-12).sqrt()


def squash(capsules: Tensor) -> Tensor:
    """Shrink each capsule s of [..., dim] to the length |s|² / (1 + |s|²) (Sabour, Frosst and Hinton 2017)."""
    norm = length(capsules)
    return capsules * (norm / (1 + norm.square()))


def exp_squash(capsules: Tensor) -> Tensor:
    """Shrink to the length 1 - exp(-|s|²), which leaves weak capsules more say (Chen, Li and Liang 2024)."""
    norm = length(capsules)
    return capsules * (-torch.expm1(-norm.square()) / norm)


def log_odds(capsules: Tensor, activation: Squash = squash) -> Tensor:
    """Each class's unsquashed capsules for and against [batch, 2 * classes, dim] -> logits [batch, classes].

    A squashed length is a probability. A class's is that of its first capsule, given that just one of the two holds.
    It is worked out before squashing, since lengths near 1 leave neither precision nor a gradient.
    """
    squared = length(capsules).square()
    odds = squared + (-torch.expm1(-squared)).log() if activation is exp_squash else squared.log()
    present, absent = odds.view(len(capsules), -1, 2).unbind(-1)
    return present - absent


def route(
    votes: Tensor, weights: Tensor | None = None, *, rounds: int = 3, leaky: bool = False, activation: Squash = squash
) -> Tensor:
    """Dynamic routing: votes [batch, parents, children, dim] -> parents [batch, parents, dim], not yet squashed.

    Each child shares its weight ([batch, children], or 1) among the parents, favouring those that agree with its vote.
    Leaky routing adds a parent with a fixed logit of zero and then drops it, so a noisy child can go unheard.
    """
    logits = votes.new_zeros(votes.shape[:-1])
    for remaining in reversed(range(rounds)):
        coupling = functional.pad(logits, (0, 0, 1, 0)).softmax(1)[:, 1:] if leaky else logits.softmax(1)
        if weights is not None:
            coupling = coupling * weights.unsqueeze(1)
        parents = (coupling.unsqueeze(2) @ votes).squeeze(2)
        if remaining:
            logits = logits + (votes @ activation(parents).unsqueeze(3)).squeeze(3)
    return parents


class PrimaryCapsules(nn.Module):
    """features [batch, positions, width] -> capsules [batch, positions, kinds, dim]."""

    def __init__(self, width: int, kinds: int, dim: int, activation: Squash = squash) -> None:
        super().__init__()
        self.project = nn.Linear(width, kinds * dim)
        self.shape, self.activation = (kinds, dim), activation

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.project(features).unflatten(-1, self.shape))


class ConvCapsules(nn.Module):
    """maps [batch, channels, rows, columns] -> capsules [batch, rows', columns', kinds, dim], by one convolution."""

    def __init__(
        self, channels: int, kinds: int, dim: int, kernel: int, stride: int, activation: Squash = squash
    ) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(channels, kinds * dim, kernel, stride)
        self.shape, self.activation = (kinds, dim), activation

    def forward(self, maps: Tensor) -> Tensor:
        features = self.convolution(maps.contiguous(memory_format=torch.channels_last)).float()
        return self.activation(features.permute(0, 2, 3, 1).unflatten(-1, self.shape))


class RoutedCapsules(nn.Module):
    """children [batch, positions, kinds, child_dim], weights [batch, positions] -> unsquashed [batch, parents, dim].

    Positions share their vote matrices, so any length of text fits. A position of weight zero has no effect.
    `spread` scales the initial votes: the sum of very many would start where the squash is flat.
    """

    def __init__(
        self,
        kinds: int,
        child_dim: int,
        parents: int,
        dim: int,
        *,
        leaky: bool = False,
        activation: Squash = squash,
        spread: float = 1.0,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(kinds, child_dim, parents, dim) * spread / child_dim**0.5)
        self.leaky, self.activation = leaky, activation

    def forward(self, children: Tensor, weights: Tensor | None = None) -> Tensor:
        votes = torch.einsum("btkc,kcpd->bpktd", children, self.weight).flatten(2, 3)
        shares = None if weights is None else weights.repeat(1, children.shape[2])
        return route(votes, shares, leaky=self.leaky, activation=self.activation)
