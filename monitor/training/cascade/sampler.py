"""Draws each epoch's segments for the second stage, and the texts on which the first stage imitates it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np
from tokenizers import Tokenizer

from monitor.models.description import PEAK_OUTPUTS, Language
from monitor.models.model import tokenize
from monitor.models.passage import sentences
from monitor.models.segments import SEGMENT_SIZE, measure_size, split_segments
from monitor.models.text import clean, prepare
from monitor.models.transliteration import translate_terms
from monitor.models.windows import WINDOW, Tokens
from monitor.training.cascade.augmentation import insert_into_context, vary_spelling
from monitor.training.course import targets_of
from monitor.training.labelled import Example
from monitor.training.linear import fit_ngrams
from monitor.training.passages import hard_and_easy, hardest_first

OUTPUTS = (*PEAK_OUTPUTS, "depression")
CONTEXT_SHARE = 0.4  # of short segments are shown again amid ordinary text
ORDINARY_RATIO = 0.8  # ordinary segments per labelled one
FIRST_STAGE_SIZE = 360  # the segment size that fits one window of the first stage
DISTILLATION_ROUNDS = 4


def _split_post(post: Example, max_size: float) -> Iterator[Example]:
    """Yield the post's segments. A peak output that is positive for a long post is unknown for each of its segments."""
    spans, targets = split_segments(post.text, max_size), post.targets
    if len(spans) > 1:
        targets = {name: value for name, value in targets.items() if name not in PEAK_OUTPUTS or value <= 0.1}
    for start, end in spans:
        yield replace(post, text=post.text[start:end], targets=targets, repeats=post.repeats / len(spans))


class SegmentSampler:
    """Fits the first stage's n-gram model, which then ranks the ordinary segments by how hard they are."""

    def __init__(self, posts: Sequence[Example], tokenizer: Tokenizer, language: Language) -> None:
        self.posts, self.tokenizer, self.language = posts, tokenizer, language
        segments = [segment for post in posts for segment in _split_post(post, SEGMENT_SIZE) if segment.targets]
        windows = self.encode_texts([segment.text for segment in segments])
        self.ngrams = fit_ngrams(windows, dict(zip(OUTPUTS, targets_of(segments, OUTPUTS).T, strict=True)))
        is_ordinary = np.array([segment.ordinary for segment in segments])
        logits = np.array(list(self.ngrams.logits(windows).values()))[:, is_ordinary]
        hardness = ((logits.T - logits.mean(1)) / logits.std(1)).max(1)
        self.labelled = [segment for segment in segments if not segment.ordinary]
        self.ordinary = hardest_first([segment for segment in segments if segment.ordinary], hardness)
        self.context = [segment.text for segment in self.ordinary[len(self.ordinary) // 20 :]]

    def encode_texts(self, texts: Sequence[str]) -> list[Tokens]:
        """Return the first stage's tokens."""
        language = self.language
        return tokenize(self.tokenizer, [prepare(clean(translate_terms(text, language)), language) for text in texts])

    def sample_epoch(self, rng: Random, max_size: float = SEGMENT_SIZE) -> list[Example]:
        labelled = [segment for segment in self.labelled for _ in range(int(segment.repeats + rng.random()))]
        examples = []
        for segment in labelled + hard_and_easy(self.ordinary, int(ORDINARY_RATIO * len(labelled)), rng):
            text = translate_terms(vary_spelling(segment.text, self.language, rng), self.language)
            examples.append(replace(segment, text=text))
            # Harmless texts are inserted too, or a change of topic would become a sign of risk.
            if "suicide" in segment.targets and measure_size(text) < 0.8 * max_size and rng.random() < CONTEXT_SHARE:
                targets = {name: value for name, value in segment.targets.items() if name in PEAK_OUTPUTS}
                size = measure_size(text) + (max_size - measure_size(text)) * rng.choice([1, 1, rng.random()])
                surrounded = insert_into_context(text, self.context, size, rng)
                examples.append(replace(segment, text=surrounded, targets=targets))
        return examples

    def sample_distillation(self, rng: Random) -> tuple[list[Example], list[Tokens]]:
        """Return texts that each fit one window of the first stage, and their tokens.

        They are every post, labelled or not; each sentence of those that are not ordinary; and several varied epochs.
        """
        posts = [*self.posts]
        for post in (post for post in self.posts if not post.ordinary):
            spans = list(sentences(post.text))
            posts += [replace(post, text=post.text[start:end], targets={}) for start, end in spans if len(spans) > 1]
        for _ in range(DISTILLATION_ROUNDS):
            posts += self.sample_epoch(rng, FIRST_STAGE_SIZE)
        distinct = {segment.text: segment for post in posts for segment in _split_post(post, FIRST_STAGE_SIZE)}
        pairs = zip(distinct.values(), self.encode_texts(list(distinct)), strict=True)
        fitting = [(segment, tokens) for segment, tokens in pairs if len(tokens) <= WINDOW]
        return [segment for segment, _ in fitting], [tokens for _, tokens in fitting]
