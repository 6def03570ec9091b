"""`bert-mrn` (Liu, Ye and Liu): BERT, a multi-head residual network, and a BiLSTM."""

import torch
from torch import Tensor, nn

from monitor.models.description import EncoderShape
from monitor.models.encoder import Encoder
from monitor.models.network import BiLSTM, Network, SameConv, full_precision

WIDTHS, HIDDEN = (2, 3, 4), 128


class BertMRN(Network):
    window = 126

    def __init__(self, shape: EncoderShape, classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(shape)
        self.heads = nn.ModuleList(SameConv(shape.width, shape.width, width) for width in WIDTHS)
        self.context = BiLSTM(len(WIDTHS) * shape.width, HIDDEN)
        self.dropout = nn.Dropout(0.3)
        self.dense = nn.Linear(len(WIDTHS) * shape.width + 2 * HIDDEN, classes)

    def residuals(self, states: Tensor) -> Tensor:
        """[batch, tokens, width] -> [batch, tokens, heads * width]"""
        return torch.cat([states + head(states).relu() for head in self.heads], -1)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        present = mask.unsqueeze(-1)
        features = self.residuals(self.encoder(ids, mask).float() * present) * present
        with full_precision(ids):
            fused = [features.sum(1) / present.sum(1), self.context.summary(self.dropout(features), mask)]
            logits: Tensor = self.dense(self.dropout(torch.cat(fused, -1)))
        return logits
