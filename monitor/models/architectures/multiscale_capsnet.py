"""`multiscale-capsnet` (Chen, Li and Liang 2024): capsule branches over a frozen sentence vector, laid out square."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.models.capsules import ConvCapsules, RoutedCapsules, Squash, exp_squash, log_odds
from monitor.models.description import EncoderShape
from monitor.models.encoder import Encoder
from monitor.models.network import Network, full_precision

SIDE, FILTERS, PRIMARY_KINDS, MIDDLE_KINDS, DIM, CLASS_DIM = 28, 128, 32, 16, 8, 16


@dataclass(frozen=True)
class Design:
    """The paper's model. Its ablations change these."""

    kernels: Sequence[tuple[int, int, int]] = ((3, 9, 7), (4, 9, 7), (5, 9, 7))  # for each branch, by layer
    last_stride: int = 1
    activation: Squash = exp_squash
    leaky: bool = True


class Branch(nn.Module):
    """[batch, 1, SIDE, SIDE] -> logits [batch, classes]"""

    def __init__(self, kernels: tuple[int, int, int], parents: int, design: Design) -> None:
        super().__init__()
        self.activation = design.activation
        self.convolution = nn.Conv2d(1, FILTERS, kernels[0])
        self.primary = ConvCapsules(FILTERS, PRIMARY_KINDS, DIM, kernels[1], 2, self.activation)
        self.middle = ConvCapsules(
            PRIMARY_KINDS * DIM, MIDDLE_KINDS, DIM, kernels[2], design.last_stride, self.activation
        )
        side = ((SIDE - kernels[0] + 1 - kernels[1]) // 2 + 1 - kernels[2]) // design.last_stride + 1
        self.classes = RoutedCapsules(
            side**2 * MIDDLE_KINDS, DIM, parents, CLASS_DIM, leaky=design.leaky, activation=self.activation, spread=0.3
        )

    def forward(self, square: Tensor) -> Tensor:
        primary = self.primary(self.convolution(square).relu())
        children = self.middle(primary.flatten(3).permute(0, 3, 1, 2))
        with full_precision(square):
            return log_odds(self.classes(children.flatten(1, 3).unsqueeze(1)), self.activation)


class Branches(nn.Module):
    """unit vectors [batch, width] -> logits [batch, classes]"""

    def __init__(self, classes: int, design: Design) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Branch(kernels, 2 * classes, design) for kernels in design.kernels)

    def forward(self, vectors: Tensor) -> Tensor:
        # Scaled so that the entries have a mean square of 1, as a convolution's initial weights expect.
        square = functional.pad(vectors * SIDE, (0, SIDE**2 - vectors.shape[1])).view(-1, 1, SIDE, SIDE)
        return torch.stack([branch(square) for branch in self.branches]).mean(0)


class MultiscaleCapsNet(Network):
    window, least_width = 382, 32

    def __init__(self, shape: EncoderShape, classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(shape)
        self.head = Branches(classes, Design())

    def sentence_vectors(self, ids: Tensor, mask: Tensor) -> Tensor:
        return functional.normalize((self.encoder(ids, mask).float() * mask.unsqueeze(-1)).sum(1))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        logits: Tensor = self.head(self.sentence_vectors(ids, mask))
        return logits
