"""Runs a network for scoring, in the background, so that the caller can go on with the next posts."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
import structlog
import torch

from monitor.errors import ModelError
from monitor.models import device as devices
from monitor.models import kernels
from monitor.models.encoder import Encoder
from monitor.models.network import Network
from monitor.models.windows import Floats, Tokens, batches

# Tokens per batch. A processor is fastest while a batch stays in its cache.
BUDGETS = {"cpu": 1536, "cuda": 65536}

log = structlog.get_logger()


@cache
def _lanes(kind: str) -> ThreadPoolExecutor:
    """A batch for each core beats sharing every small operation among them."""
    if kind == "cuda":
        return ThreadPoolExecutor(1)
    devices.keep_freed_memory()
    return ThreadPoolExecutor(torch.get_num_threads(), initializer=torch.set_num_threads, initargs=(1,))


def _adapt(encoder: Encoder, device: torch.device, ranges: kernels.Ranges) -> None:
    if ranges and devices.has_int8(device):
        kernels.quantise(encoder, ranges, devices.precision(device))
        return
    encoder.to(devices.precision(device))
    if device.type == "cpu" and devices.capable("avx2"):
        kernels.pack(encoder)


class Runner:
    """When memory runs out, it halves its batches. Each later call doubles them again, up to the budget."""

    def __init__(self, network: Network, device: torch.device, ranges: kernels.Ranges) -> None:
        self.network, self.device, self.budget = network.eval().to(device), device, BUDGETS[device.type]
        self.encoder: Encoder | None = getattr(network, "encoder", None)
        if self.encoder:
            _adapt(self.encoder, device, ranges)

    @torch.inference_mode()
    def _logits(self, windows: Sequence[Tokens]) -> Floats:
        try:
            with devices.mixed_precision(self.device, wanted=not self.encoder):
                return devices.forward(self.network, windows).cpu().numpy()
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):
                raise
            if len(windows) == 1:
                raise ModelError(
                    f"Out of memory on device={self.device} for one window. Free memory or change `device`."
                ) from error
        self.budget = min(self.budget, sum(map(len, windows)) // 2)
        log.warning("batch_halved", tokens=self.budget)
        return np.concatenate([self._logits(windows[: len(windows) // 2]), self._logits(windows[len(windows) // 2 :])])

    @contextmanager
    def background(self) -> Iterator[Callable[[Sequence[Tokens]], Callable[[], Floats]]]:
        """Yields what starts on windows and returns what awaits their logits [windows, classes].

        Work that has not begun when the block ends is dropped, so that an error or Ctrl-C need not wait for it.
        """
        futures = list[Future[Floats]]()
        self.budget = min(2 * max(self.budget, 1), BUDGETS[self.device.type])

        def start(windows: Sequence[Tokens]) -> Callable[[], Floats]:
            # Rounding to 8 bits would magnify the little that another width of padding changes.
            plan = list(batches(windows, self.budget, self.network.least_width, mixed=self.device.type == "cuda"))
            parts = [_lanes(self.device.type).submit(self._logits, [windows[n] for n in batch]) for batch in plan]
            futures.extend(parts)
            return lambda: np.concatenate([part.result() for part in parts])[np.argsort(np.concatenate(plan))]

        try:
            yield start
        finally:
            for future in futures:
                future.cancel()
