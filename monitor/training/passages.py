"""Turns labelled posts into labelled passages, cut as in scoring."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np
from tokenizers import Tokenizer

from monitor.models.description import Language
from monitor.models.lexicon import lexicon
from monitor.models.model import sentence_ends
from monitor.models.windows import Floats, Tokens, cut, sentences
from monitor.training.labelled import Example

# Emoticons and emoji are rare in the at-risk sets, which would teach that they mean all is well.
ORNAMENTS = {
    "en": [" lol", " haha", " loudly crying face", " face with tears of joy", " upside down face", " broken heart"],
    "zh": [",泪", ",微笑", ",心", ",doge", ",允悲", ",伤心", ",拜拜", ",月亮", ",悲伤", ",二哈", "😭", "🙂", "😂"],
}
ORNAMENTED, BURIED = 0.1, 0.2
BURIED_CHARACTERS = 160
EACH_EMOTION = 2000


def _names_suicide(text: str, language: Language) -> bool:
    return "suicide" in lexicon(language).find(text)


def _suicide_targets(post: Example, texts: list[str], language: Language) -> list[float | None]:
    """That a post is suicidal does not hold for each of its windows."""
    target = post.targets.get("suicide")
    if target is None or target <= 0.1 or len(texts) == 1:
        return [target] * len(texts)
    named = [_names_suicide(text, language) for text in texts]
    return [target if names or (post.trusted and not any(named)) else None for names in named]


def _windows(post: Example, texts: list[str], language: Language) -> Iterator[Example]:
    others = {name: value for name, value in post.targets.items() if name != "suicide"}
    repeats = post.repeats / len(texts) ** 0.5  # a long post weighs more than a short one, but not in proportion
    for text, target in zip(texts, _suicide_targets(post, texts, language), strict=True):
        if target is not None:
            yield replace(post, text=text, targets=others | {"suicide": target}, repeats=repeats)
        elif others and not post.ordinary:
            yield replace(post, text=text, targets=others, repeats=repeats)


def _sentences(post: Example, texts: list[str], language: Language) -> Iterator[Example]:
    """Any sentence of an ordinary post, and those of a suicidal one that say so."""
    if post.ordinary and "suicide" in post.targets:
        yield from (replace(post, text=text, targets={"suicide": 0.0}) for text in texts)
    elif post.targets.get("suicide") == 1:
        telling = (text for text in texts if _names_suicide(text, language))
        yield from (replace(post, text=text, targets={"suicide": 0.9}, repeats=0.3) for text in telling)


def split(posts: Sequence[Example], tokenizer: Tokenizer, language: Language) -> tuple[list[Example], list[Example]]:
    """An example per window, and one per sentence whose label can be told."""
    windows, singles, is_end = list[Example](), list[Example](), sentence_ends(tokenizer)
    for post in posts:
        encoding = tokenizer.encode(post.text)
        offsets, places = encoding.offsets, np.arange(len(encoding))

        def texts(spans: list[Tokens], text: str = post.text, offsets: list[tuple[int, int]] = offsets) -> list[str]:
            return [text[offsets[span[0]][0] : offsets[span[-1]][1]] for span in spans]

        windows += _windows(post, texts(cut(places)), language)
        singles += _sentences(post, texts(sentences(places, is_end[encoding.ids])), language)
    return windows, singles


def hardest_first(ordinary: Sequence[Example], hardness: Floats) -> list[Example]:
    """Ordinary sets were never screened, so the very top is likelier to be truly worrying than a good lesson."""
    return [ordinary[n] for n in np.argsort(-hardness)[len(ordinary) // 2000 :]]


def hard_and_easy(ranked: Sequence[Example], count: int, rng: Random) -> list[Example]:
    """An epoch's ordinary passages: a quarter are the hardest, a quarter are hard, and half are drawn at random."""
    hard = ranked[count // 4 : count]
    drawn = rng.sample(hard, min(len(hard), count // 4)) + rng.sample(ranked, min(len(ranked), count // 2))
    return [*ranked[: count // 4], *drawn]


def each_emotion(ordinary: Sequence[Example], rng: Random) -> list[Example]:
    """As many of each, or the rare ones would never be learnt."""
    classes = defaultdict(list)
    for passage in ordinary:
        for name in (name for name, target in passage.targets.items() if ":" in name and target):
            classes[name].append(passage)
    return [
        passage for found in classes.values() for passage in rng.choices(found, k=min(EACH_EMOTION, 3 * len(found)))
    ]


def vary(passages: Sequence[Example], language: Language, rng: Random) -> Iterator[Example]:
    """Each passage about `repeats` times, now and then with an ornament."""
    for passage in passages:
        for _ in range(int(passage.repeats + rng.random())):
            ornament = rng.choice(ORNAMENTS[language]) if rng.random() < ORNAMENTED else ""
            yield replace(passage, text=passage.text + ornament)


def buried(passages: Sequence[Example], ordinary: Sequence[Example], end: str, rng: Random) -> Iterator[Example]:
    """Some passages again, amid ordinary text, which changes nothing about suicide. `end` parts sentences."""
    for passage in passages:
        if "suicide" in passage.targets and len(passage.text) < BURIED_CHARACTERS and rng.random() < BURIED:
            around = rng.choice(ordinary).text.split(end)
            around.insert(rng.randint(0, len(around)), passage.text)
            yield replace(passage, text=end.join(around), targets={"suicide": passage.targets["suicide"]})
