"""The training loop, for every architecture and for teachers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.models import kernels
from monitor.models.device import forward, mixed_precision
from monitor.models.encoder import Encoder
from monitor.models.windows import Floats, Tokens, batches

Run = Callable[[Sequence[Tokens]], Tensor]
Labelled = tuple[Sequence[Tokens], Floats]  # windows, and their targets [windows, classes] with NaN where unknown

LEAST_STEPS, WARM_UP = 40, 0.06
RANGE_WINDOWS = 4000
CLASS_WEIGHTS = {"suicide": 2.0, "emotion": 0.2}


@dataclass(frozen=True)
class Recipe:
    encoder_rate: float
    head_rate: float
    batch_tokens: int = 0  # batches of windows of like length, which waste little on padding
    batch_windows: int = 0  # or random batches
    temperature: float = 1.0  # the loss sees logits divided by it


@torch.no_grad()
def infer(run: Run, windows: Sequence[Tokens], plan: Sequence[list[int]], device: torch.device) -> Tensor:
    """What `run` gives for each window, in their order, taking them in the plan's batches."""
    with mixed_precision(device):
        parts = [run([windows[n] for n in batch]) for batch in plan]
    return torch.cat(parts)[np.argsort(np.concatenate(plan))]


class Trainer:
    """Trains a network epoch by epoch, under one schedule of learning rates. `run` stands in for its forward pass."""

    def __init__(
        self, network: nn.Module, classes: Sequence[str], recipe: Recipe, epochs: int, run: Run | None = None
    ) -> None:
        self.network, self.recipe, self.epochs, self.run = network, recipe, epochs, run or partial(forward, network)
        self.trained = {name: value for name, value in network.named_parameters() if value.requires_grad}
        body = [value for name, value in self.trained.items() if name.startswith("encoder.")]
        head = [value for name, value in self.trained.items() if not name.startswith("encoder.")]
        self.optimizer = torch.optim.AdamW([{"params": body}, {"params": head}], fused=True)
        self.device = head[0].device
        weights = [CLASS_WEIGHTS.get(name.partition(":")[0], 1.0) for name in classes]
        self.weights = torch.tensor(weights, device=self.device)
        self.step = 0  # within the epoch; a resumed run sets it

    def _plan(self, windows: Sequence[Tokens]) -> list[list[int]]:
        if not self.recipe.batch_windows:
            return list(batches(windows, min(self.recipe.batch_tokens, sum(map(len, windows)) // LEAST_STEPS)))
        rows = max(1, min(self.recipe.batch_windows, len(windows) // LEAST_STEPS))
        return [list(range(start, min(start + rows, len(windows)))) for start in range(0, len(windows), rows)]

    def _loss(self, logits: Tensor, targets: Floats) -> Tensor:
        target = torch.from_numpy(targets).to(self.device, non_blocking=True)
        return functional.binary_cross_entropy_with_logits(
            logits / self.recipe.temperature, target.nan_to_num(), self.weights * ~target.isnan(), reduction="sum"
        )

    def logits(self, windows: Sequence[Tokens]) -> Tensor:
        self.network.eval()
        return infer(self.run, windows, self._plan(windows), self.device)

    def loss(self, labelled: Labelled) -> float:
        return self._loss(self.logits(labelled[0]), labelled[1]).item() / len(labelled[0])

    def epoch(self, number: int, labelled: Labelled, rng: Random, advance: Callable[[float], None]) -> float:
        """One pass, or what is left of it. Returns the mean loss."""
        self.network.train()
        order = rng.sample(range(len(labelled[0])), len(labelled[0]))  # or windows of one length would batch by source
        windows, targets = [labelled[0][n] for n in order], labelled[1][order]
        plan, seed = self._plan(windows), rng.getrandbits(32)
        rng.shuffle(plan)
        total, rates = torch.zeros((), device=self.device), (self.recipe.encoder_rate, self.recipe.head_rate)
        left = plan[self.step :]
        for batch in left:
            done = (number + (self.step + 0.5) / len(plan)) / self.epochs
            for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
            torch.manual_seed(seed + self.step)  # so that a resumed run draws the same dropout
            with mixed_precision(self.device):
                logits = self.run([windows[n] for n in batch])
            loss = self._loss(logits, targets[batch])
            (loss * len(plan) / len(windows)).backward()  # type: ignore[no-untyped-call]
            norm = torch.nn.utils.clip_grad_norm_(self.trained.values(), 2.0)
            self.optimizer.found_inf = (~norm.isfinite()).float()  # type: ignore[attr-defined]  # which skips the step
            self.optimizer.step()
            self.optimizer.zero_grad()
            total += loss.detach()
            self.step += 1
            advance(done)
        self.step = 0
        return total.item() / max(sum(map(len, left)), 1)


def measure_ranges(trainer: Trainer, encoder: Encoder, windows: Sequence[Tokens]) -> kernels.Ranges:
    """Return the activation ranges that let a processor run `encoder` in 8 bits."""
    sample = Random(0).sample(windows, min(len(windows), RANGE_WINDOWS))
    return kernels.measure(encoder, lambda: trainer.logits(sample))
