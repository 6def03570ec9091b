"""A training run's state on disk, so that the same command goes on where it stopped."""

import json
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from monitor.training.loop import Trainer

SAVE_SECONDS = 120


@dataclass
class Standing:
    epochs: int = 0  # finished
    best_epoch: int = 0
    best_loss: float = math.inf
    best: dict[str, Tensor] = field(default_factory=dict)


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path, self.saved_at = path, time.monotonic()

    def save_if_due(self, trainer: Trainer, standing: Standing) -> None:
        if time.monotonic() - self.saved_at < SAVE_SECONDS:
            return
        tensors = {f"best/{name}": value for name, value in standing.best.items()}
        for name, value in trainer.trained.items():
            tensors |= {
                f"{kind}/{name}": part for kind, part in {"now": value, **trainer.optimizer.state[value]}.items()
            }
        counts = json.dumps([trainer.step, standing.epochs, standing.best_epoch, standing.best_loss])
        draft = self.path.with_suffix(".draft")
        save_file({name: value.detach().contiguous().cpu() for name, value in tensors.items()}, draft, {"at": counts})
        draft.replace(self.path)
        self.saved_at = time.monotonic()

    def restore(self, trainer: Trainer) -> Standing:
        try:
            file: Any = safe_open(self.path, "pt")
        except FileNotFoundError, SafetensorError:  # a power cut can leave it empty
            return Standing()
        with file:
            trainer.step, *counts = json.loads(file.metadata()["at"])
            standing = Standing(*counts)
            for key in file.offset_keys():
                kind, _, name = key.partition("/")
                value = file.get_tensor(key).to(trainer.device, copy=True)
                if kind == "best":
                    standing.best[name] = value
                elif kind == "now":
                    trainer.trained[name].data.copy_(value)
                else:
                    trainer.optimizer.state[trainer.trained[name]][kind] = value
        return standing
