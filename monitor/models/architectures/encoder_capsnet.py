"""`encoder-capsnet`, the default architecture: a capsule head over the tokens of a pretrained encoder."""

import torch
from torch import Tensor, nn

from monitor.models.capsules import PrimaryCapsules, RoutedCapsules, length
from monitor.models.description import EncoderShape
from monitor.models.encoder import Encoder
from monitor.models.network import Network, full_precision
from monitor.models.windows import WINDOW

KINDS, PRIMARY_DIM, CLASS_DIM = 2, 32, 16
GAIN = 3.0  # long votes make routing selective


class EncoderCapsNet(Network):
    """Each class has a capsule for and a capsule against, and its logit is the difference of their lengths."""

    window = WINDOW

    def __init__(self, shape: EncoderShape, classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(shape)
        self.primary = PrimaryCapsules(shape.width, KINDS, PRIMARY_DIM)
        self.classes = RoutedCapsules(KINDS, PRIMARY_DIM, 2 * classes, CLASS_DIM, leaky=True)
        self.scale = nn.Parameter(torch.ones(classes))
        self.bias = nn.Parameter(torch.full((classes,), -1.0))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states = self.encoder(ids, mask)
        with full_precision(ids):
            # 1/√tokens lies between a sum, which rewards mere length, and a mean, which drowns a single sentence.
            weights = mask / mask.sum(1, keepdim=True).sqrt()
            capsules = self.classes(GAIN * self.primary(states.float()), weights)
            # Lengths are read before squashing, which saturates and would tie the most worrying posts.
            present, absent = length(capsules).view(len(ids), -1, 2).unbind(-1)
            return (present - absent) * self.scale + self.bias
