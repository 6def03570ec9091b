"""`bilstm-capsnet` (Ji, Ye, Wang and others): convolutions, two capsule layers, then a BiLSTM."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.models.capsules import PrimaryCapsules, RoutedCapsules, squash
from monitor.models.network import BiLSTM, Network, SameConv, WordVectors, full_precision

LENGTH, WORD_DIM, FILTERS, WIDTHS, HIDDEN = 100, 100, 128, (3, 4, 5), 128
KINDS, PRIMARY_DIM, REACH, PARENTS, PARENT_DIM = 8, 16, 3, 8, 16
SPREAD = 3.0  # of the initial weights; two squashes in a row would leave next to nothing of the usual ones


class BiLSTMCapsNet(Network):
    window = LENGTH

    def __init__(self, words: int, classes: int, *, exclusive: bool) -> None:
        super().__init__()
        self.vectors = WordVectors(words, WORD_DIM)
        self.convolutions = nn.ModuleList(SameConv(WORD_DIM, FILTERS, width) for width in WIDTHS)
        self.primary = PrimaryCapsules(FILTERS * len(WIDTHS), KINDS, PRIMARY_DIM)
        self.convolutional = RoutedCapsules(REACH * KINDS, PRIMARY_DIM, PARENTS, PARENT_DIM, spread=SPREAD)
        self.primary.project.weight.data *= SPREAD
        self.context = BiLSTM(PARENTS * PARENT_DIM, HIDDEN)
        self.dropout, self.dense = nn.Dropout(0.5), nn.Linear(2 * HIDDEN, classes)
        self.exclusive = exclusive

    def capsules(self, ids: Tensor, mask: Tensor) -> Tensor:
        """-> [batch, tokens, PARENTS, PARENT_DIM], each routed from the primary capsules of REACH words."""
        words = self.dropout(self.vectors(ids))
        features = torch.cat([convolution(words).relu() for convolution in self.convolutions], -1)
        primary = self.primary(features) * mask[..., None, None]
        near = functional.pad(primary, (0, 0, 0, 0, REACH // 2, REACH // 2)).unfold(1, REACH, 1)
        children = near.transpose(-1, -2).reshape(-1, 1, REACH * KINDS, PRIMARY_DIM)
        return squash(self.convolutional(children)).view(*ids.shape, PARENTS, PARENT_DIM)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        with full_precision(ids):
            logits: Tensor = self.dense(self.dropout(self.context.summary(self.capsules(ids, mask).flatten(2), mask)))
            if not self.exclusive:  # a softmax over yes and no is the sigmoid of one logit
                return logits
            # Each class's log odds under the softmax.
            rivals = logits.unsqueeze(1).masked_fill(torch.eye(logits.shape[1], device=ids.device).bool(), -torch.inf)
            return logits - rivals.logsumexp(-1)
