"""Finds the lexicons' terms in prepared text."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from ahocorasick_rs import AhoCorasick

from monitor.models.description import LANGUAGES, Language
from monitor.models.spelling import normalize_spelling
from monitor.models.text import clean, prepare


class Lexicon:
    """A term counts only between word boundaries: spaces in English, and jieba's cuts in Chinese."""

    def __init__(self, language: Language) -> None:
        self.language = language
        listed = tomllib.loads((Path(__file__).parent / "lexicons" / f"{language}.toml").read_text(encoding="utf-8"))
        self.risks = {prepare(clean(term), language): risk for risk, terms in listed.items() for term in terms}
        self.terms = list(self.risks)
        self.matcher = AhoCorasick(self.terms)

    def find(self, prepared: str) -> dict[str, list[str]]:
        """The terms found for each risk, in order, the longest first where they overlap."""
        found: dict[str, list[str]] = defaultdict(list)
        cuts: set[int] = set()
        covered = 0
        matches = self.matcher.find_matches_as_indexes(prepared, overlapping=True)
        for number, start, end in sorted(matches, key=lambda match: (match[1], -match[2])):
            term = self.terms[number]
            if self.language == "en":
                whole = not (prepared[end : end + 1] + prepared[max(start - 1, 0) : start]).strip()
            else:  # most posts have no candidate, and are never segmented
                cuts = cuts or {0, *accumulate(map(len, _words(prepared)))}
                whole = start in cuts and end in cuts
            if whole and start >= covered:
                found[self.risks[term]].append(term)
                covered = end
        return dict(found)


@cache
def _segmenter() -> Any:
    import jieba

    # Built by hand, because jieba's own set-up unmarshals a cache from the shared temporary folder.
    segmenter = jieba.Tokenizer()
    with segmenter.get_dict_file() as dictionary:
        segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(dictionary)
    segmenter.initialized = True
    for term in lexicon("zh").risks:
        segmenter.add_word(term)
    return segmenter


def _words(chinese: str) -> Iterator[str]:
    yield from _segmenter().cut(chinese, HMM=False)


def spaced(prepared: str, language: Language) -> str:
    """With a space between words."""
    return " ".join(_words(prepared)) if language == "zh" else prepared


@cache
def lexicon(language: Language) -> Lexicon:
    return Lexicon(language)


def terms(text: str, risk: str) -> list[str]:
    """The distinct terms for a risk in a post's own words, in either language."""
    cleaned = clean(normalize_spelling(text))
    found = (lexicon(language).find(prepare(cleaned, language)).get(risk, []) for language in LANGUAGES)
    return list(dict.fromkeys(term for some in found for term in some))
