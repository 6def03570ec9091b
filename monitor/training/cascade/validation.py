"""The held-out posts of a cascade, in the groups that its calibration and its card use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from monitor.models.cascade import Flags
from monitor.training.cascade.augmentation import insert_into_context
from monitor.training.corpus import WRITTEN_SOURCE
from monitor.training.labelled import Example

CONTEXT_SOURCE, CONTEXT_SIZE = "amid ordinary text", 2500
CONTEXT_POST_COUNT = 300
POSITIVE, NEGATIVE = 0.8, 0.15  # targets between these are unclear


@dataclass(frozen=True)
class ValidationSet:
    posts: Sequence[Example]

    def get_targets(self, output: str) -> np.ndarray:
        return np.array([post.targets.get(output, np.nan) for post in self.posts])

    def is_from(self, source: str) -> Flags:
        return np.array([post.source == source for post in self.posts])

    @property
    def is_ordinary(self) -> Flags:
        return np.array([post.ordinary for post in self.posts])

    def get_groups(self) -> dict[str, Flags]:
        """Return a mask over the posts for each group, by its title."""
        suicide, acute, self_harm, depression = map(self.get_targets, ("suicide", "acute", "self_harm", "depression"))
        is_written, in_context = self.is_from(WRITTEN_SOURCE), self.is_from(CONTEXT_SOURCE)
        is_real, is_harmless = ~(is_written | in_context), (suicide <= NEGATIVE) & ~(self_harm >= POSITIVE)
        return {
            "Real: a plan, means or an act": is_real & (acute >= POSITIVE),
            "Real: suicidal, of any level": is_real & (suicide >= POSITIVE),
            "Real: suicidal, amid ordinary text": in_context,
            "Real: depressed, with no wish to die": is_real & is_harmless & (depression >= POSITIVE),
            "Real: ordinary": self.is_ordinary,
            "Written: a plan, means or an act": is_written & (acute >= POSITIVE),
            "Written: suicidal, of any level": is_written & (suicide >= POSITIVE),
            "Written: self-harm": is_written & (self_harm >= POSITIVE),
            "Written: harmless look-alikes": is_written & is_harmless,
        }


def create_validation_set(held_out: Sequence[Example]) -> ValidationSet:
    """Return the held-out posts that have targets, and some of the real suicidal ones again amid ordinary text."""
    rng, posts = Random(0), [post for post in held_out if post.targets]
    ordinary = [post.text for post in posts if post.ordinary]
    suicidal = [post for post in posts if post.source != WRITTEN_SOURCE and post.targets.get("suicide", 0) >= POSITIVE]
    for post in rng.sample(suicidal, min(len(suicidal), CONTEXT_POST_COUNT)):
        text = insert_into_context(post.text, ordinary, CONTEXT_SIZE, rng)
        posts.append(replace(post, text=text, source=CONTEXT_SOURCE, targets={"suicide": post.targets["suicide"]}))
    return ValidationSet(posts)
