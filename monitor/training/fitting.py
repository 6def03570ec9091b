"""Runs a trainer's epochs until the loss on held-out posts stops falling."""

from collections.abc import Callable
from random import Random

import structlog

from monitor.training.checkpoint import Checkpoint, Standing
from monitor.training.loop import Labelled, Trainer

PATIENCE = 3  # epochs without a better loss

log = structlog.get_logger()


def fit(
    trainer: Trainer,
    material: Callable[[Random], Labelled],
    validation: Labelled | None,
    seed: int,
    progress: Callable[[float], None] = lambda _: None,
    checkpoint: Checkpoint | None = None,
) -> int:
    """Leaves the network at its best epoch, or without validation at its last, and returns which that is."""
    standing = checkpoint.restore(trainer) if checkpoint else Standing()
    if standing.epochs or trainer.step:
        log.info("training_resumed", epoch=standing.epochs + 1, step=trainer.step)

    def advance(done: float) -> None:
        progress(done)
        if checkpoint:
            checkpoint.save_if_due(trainer, standing)

    while standing.epochs < trainer.epochs and standing.epochs - standing.best_epoch < PATIENCE:
        rng = Random(f"{seed} {standing.epochs}")
        losses = {"loss": trainer.epoch(standing.epochs, material(rng), rng, advance)}
        standing.epochs += 1
        if validation is None:
            standing.best_epoch = standing.epochs
        else:
            losses["held_out_loss"] = loss = trainer.loss(validation)
            if loss < standing.best_loss:
                standing.best_epoch, standing.best_loss = standing.epochs, loss
                standing.best = {name: value.detach().clone() for name, value in trainer.trained.items()}
        rounded = {name: round(value, 4) for name, value in losses.items()}
        log.info("epoch_trained", epoch=standing.epochs, epochs=trainer.epochs, **rounded)
    trainer.network.load_state_dict(standing.best, strict=False)
    return standing.best_epoch
