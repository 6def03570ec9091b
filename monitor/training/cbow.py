"""word2vec's continuous bag of words with negative sampling (Mikolov et al. 2013)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

CONTEXT_RADIUS, NEGATIVE_COUNT = 5, 5
SUBSAMPLING_THRESHOLD, NOISE_EXPONENT = 1e-3, 0.75
LEARNING_RATE, BATCH_SIZE = 0.025, 512


def _build_contexts(words: Tensor, text_ids: Tensor, padding_id: int, generator: torch.Generator) -> Tensor:
    """Return the word ids [positions, 2 * CONTEXT_RADIUS] within a random radius of each position, in its text."""
    offsets = torch.tensor([offset for offset in range(-CONTEXT_RADIUS, CONTEXT_RADIUS + 1) if offset])
    indices = torch.arange(len(words))[:, None] + offsets
    clamped = indices.clamp(0, len(words) - 1)
    radii = torch.randint(1, CONTEXT_RADIUS + 1, (len(words), 1), generator=generator)
    is_valid = (indices == clamped) & (text_ids[clamped] == text_ids[:, None]) & (offsets.abs() <= radii)
    return words[clamped].masked_fill(~is_valid, padding_id)


def train_cbow(texts: Sequence[Sequence[int]], vocabulary_size: int, dim: int, epochs: int, seed: int) -> Tensor:
    """Return input vectors [vocabulary_size, dim] for `texts` of word ids, trained by mini-batch SGD.

    Updates are applied directly: as in word2vec, each context word gets the whole gradient of the context's mean.
    """
    generator = torch.Generator().manual_seed(seed)
    words = torch.tensor([word for text in texts for word in text])
    text_ids = torch.repeat_interleave(torch.tensor([len(text) for text in texts]))
    counts = torch.bincount(words, minlength=vocabulary_size).float()
    ratios = SUBSAMPLING_THRESHOLD * len(words) / counts
    keep_probabilities, noise = ratios.sqrt() + ratios, counts**NOISE_EXPONENT
    inputs = (2 * torch.rand(vocabulary_size + 1, dim, generator=generator) - 1) / dim  # the last row is padding
    outputs = torch.zeros(vocabulary_size, dim)
    labels = torch.tensor([1.0] + [0.0] * NEGATIVE_COUNT)
    batch_size = min(BATCH_SIZE, vocabulary_size)  # updates to one word add up within a batch, and could diverge
    for epoch in range(epochs):
        is_kept = torch.rand(len(words), generator=generator) < keep_probabilities[words]
        centres = words[is_kept]
        if not len(centres):
            continue
        contexts = _build_contexts(centres, text_ids[is_kept], vocabulary_size, generator)
        negatives = torch.multinomial(noise, len(centres) * NEGATIVE_COUNT, replacement=True, generator=generator)
        targets = torch.cat([centres[:, None], negatives.view(-1, NEGATIVE_COUNT)], 1)
        batches = torch.split(torch.randperm(len(centres), generator=generator), batch_size)
        for step, batch in enumerate(batches):
            rate = LEARNING_RATE * (1 - (epoch + step / len(batches)) / epochs)
            context, target = contexts[batch], targets[batch]
            hidden = functional.embedding_bag(context, inputs, mode="mean", padding_idx=vocabulary_size)
            target_vectors = outputs[target]
            errors = rate * (labels - (target_vectors * hidden[:, None]).sum(-1).sigmoid())[..., None]
            outputs.index_add_(0, target.flatten(), (errors * hidden[:, None]).flatten(0, 1))
            gradients = (errors * target_vectors).sum(1).repeat_interleave(context.shape[1], 0)
            inputs.index_add_(0, context.flatten(), gradients)
    return inputs[:-1]
