"""What every architecture offers to scoring and training."""

from typing import ClassVar

from torch import Tensor, autocast, nn

from monitor.models.windows import END, STEP


class Network(nn.Module):
    """token ids and their mask [batch, tokens] -> one logit per class [batch, classes].

    A row is a window between two markers, then padding. Neither the padding nor the other rows affect its logits.
    """

    window: ClassVar[int]  # the most tokens of a post in one row
    least_width: ClassVar[int] = STEP  # a shorter row takes as much memory as one of this many tokens


class WordVectors(nn.Embedding):
    """ids [batch, tokens] -> [batch, tokens, dim], with zeros for padding and markers."""

    def forward(self, ids: Tensor) -> Tensor:
        return super().forward(ids) * (ids > END).unsqueeze(-1)


class SameConv(nn.Conv1d):
    """[batch, tokens, width] -> [batch, tokens, filters], with zeros beyond both ends."""

    def forward(self, states: Tensor) -> Tensor:
        width = self.kernel_size[0]
        return super().forward(nn.functional.pad(states.mT, ((width - 1) // 2, width // 2))).mT


class BiLSTM(nn.LSTM):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(width, hidden, batch_first=True, bidirectional=True)

    def summary(self, states: Tensor, mask: Tensor) -> Tensor:
        """[batch, tokens, width] -> the last state of each direction [batch, 2 * hidden]"""
        packed = nn.utils.rnn.pack_padded_sequence(states, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        last: Tensor = self(packed)[1][0]
        return last.transpose(0, 1).flatten(1)


def full_precision(like: Tensor) -> autocast:
    """Half precision would blur the top of the ranking."""
    return autocast(like.device.type, enabled=False)
