"""Random rewrites of a text that keep its label: other spellings, other punctuation, and ordinary text around it."""

import re
from collections.abc import Callable, Sequence
from random import Random

from pypinyin import lazy_pinyin

from monitor.models.description import Language
from monitor.models.passage import sentences
from monitor.models.segments import measure_size
from monitor.models.spelling import normalize_spelling
from monitor.models.transliteration import load_spelling_tables

Rewrite = Callable[[str, Random], str]

_LONG_WORD = re.compile(r"[a-zA-Z]{4,}")
_ABBREVIATIONS = {
    "want to": ["wanna"],
    "going to": ["gonna", "finna"],
    "kill myself": ["kms", "unalive myself", "off myself", "kill my self"],
    "suicide": ["sewerslide", "sucide", "suicde"],
    "suicidal": ["sewerslidal", "sucidal"],
    "tonight": ["tonite", "2nite", "tn"],
    "because": ["bc", "cuz"],
    "right now": ["rn"],
    "self harm": ["sh"],
}
_HOMOPHONES = {
    "自杀": ["紫砂", "自鲨", "zs", "自sha", "zi杀", "自s"],
    "死": ["si", "4", "亖", "s", "似", "鼠", "寺"],
    "自残": ["zc", "紫餐", "自can"],
    "活": ["huo"],
    "跳楼": ["跳lou", "tiao楼"],
    "割腕": ["割wan", "ge腕"],
    "遗书": ["遗shu", "yi书"],
    "药": ["yao"],
}


def _substitute_terms(table: dict[str, list[str]]) -> Rewrite:
    pattern = re.compile("|".join(table))
    return lambda text, rng: pattern.sub(lambda term: rng.choice(table[term[0]]), text)


def _misspell_words(text: str, rng: Random) -> str:
    def misspell_word(match: re.Match[str]) -> str:
        word, index = match[0], rng.randrange(1, len(match[0]) - 1)
        if rng.random() > 0.2:
            return word
        head, letter, tail = word[:index], word[index], word[index + 1 :]
        return head + rng.choice([tail, letter * rng.randint(2, 4) + tail, tail[0] + letter + tail[1:], "*" + tail])

    return _LONG_WORD.sub(misspell_word, text)


def _remove_punctuation(text: str, rng: Random) -> str:
    return re.sub(rng.choice(["[',]", "[',.!?]", "[.!]+$"]), "", text.lower())


def _translate_one_term(text: str, rng: Random) -> str:
    terms = [(han, english) for han, english in load_spelling_tables()["translations"].items() if han in text]
    if not terms:
        return text
    han, english = rng.choice(terms)
    return text.replace(han, f" {rng.choice(english)} ", 1)


def _write_pinyin(text: str, rng: Random) -> str:
    start = rng.randrange(len(text))
    end = start + rng.randint(1, 4)
    return text[:start] + rng.choice(["", " "]).join(lazy_pinyin(text[start:end])) + text[end:]


def _change_pauses(text: str, rng: Random) -> str:
    return re.sub("[,。!~ ]", lambda _: rng.choice([",", "。", " ", ""]), text)


# Each rewrite with its probability.
_REWRITES: dict[Language, dict[Rewrite, float]] = {
    "en": {
        _substitute_terms(_ABBREVIATIONS): 0.12,
        _misspell_words: 0.1,
        _remove_punctuation: 0.25,
        lambda text, rng: f"{text} {rng.choice(['lol', 'lmao', 'haha', 'tbh', 'ngl', 'fr', ':)', 'idk'])}": 0.04,
    },
    "zh": {_substitute_terms(_HOMOPHONES): 0.1, _translate_one_term: 0.03, _write_pinyin: 0.05, _change_pauses: 0.3},
}


def vary_spelling(text: str, language: Language, rng: Random) -> str:
    """Return `text` as another person might type it, normalised as in scoring."""
    varied = text
    for rewrite, probability in _REWRITES[language].items():
        if varied and rng.random() < probability:
            varied = rewrite(varied, rng)
    return text if varied == text or not varied.strip() else normalize_spelling(varied)


def insert_into_context(text: str, ordinary: Sequence[str], max_size: float, rng: Random) -> str:
    """Return `text` between sentences of random `ordinary` texts, in at most `max_size` as `measure_size` counts."""
    remaining, parts = max_size - measure_size(text), list[str]()
    while remaining > 0:
        source = rng.choice(ordinary)
        for start, end in sentences(source):
            remaining -= measure_size(source[start:end]) + 1
            if remaining > 0:
                parts.append(source[start:end])
    parts.insert(rng.randint(0, len(parts)), text)
    return " ".join(parts)
