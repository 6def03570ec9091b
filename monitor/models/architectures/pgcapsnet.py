"""`pgcapsnet` (Zha, Ye, Wang and Xu). Its fusion of a person's posts is monitor.risk.fusion."""

from torch import Tensor, nn
from torch.nn import functional

from monitor.models.capsules import ConvCapsules, RoutedCapsules, log_odds
from monitor.models.network import Network, WordVectors, full_precision

LENGTH, WORD_DIM, FILTERS, KERNEL, STRIDE = 40, 50, 256, 9, 2
KINDS, PRIMARY_DIM, CLASS_DIM = 32, 8, 16


class PGCapsNet(Network):
    window, least_width = LENGTH - 2, LENGTH

    def __init__(self, words: int, classes: int) -> None:
        super().__init__()
        self.vectors = WordVectors(words, WORD_DIM)
        self.convolution = nn.Conv2d(1, FILTERS, KERNEL)
        self.primary = ConvCapsules(FILTERS, KINDS, PRIMARY_DIM, KERNEL, STRIDE)
        rows, columns = ((side - 2 * KERNEL + 1) // STRIDE + 1 for side in (LENGTH, WORD_DIM))
        self.classes = RoutedCapsules(rows * columns * KINDS, PRIMARY_DIM, 2 * classes, CLASS_DIM, spread=0.1)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        matrix = self.vectors(functional.pad(ids, (0, LENGTH - ids.shape[1])))
        children = self.primary(self.convolution(matrix.unsqueeze(1)).relu())
        with full_precision(ids):
            return log_odds(self.classes(children.flatten(1, 3).unsqueeze(1)))
