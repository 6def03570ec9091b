"""Converts pinyin, Cantonese and the foreign words of a mixed sentence to the language that a model reads."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from ahocorasick_rs import AhoCorasick

from monitor.models.description import Language
from monitor.models.text import HAN, simplify

_HAN = re.compile(f"[{HAN}]")


@cache
def load_spelling_tables() -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "lexicons" / "spelling.toml").read_text(encoding="utf-8"))


def _compile_alternatives(terms: Iterable[str], boundary: str = "") -> re.Pattern[str]:
    """Return a pattern that matches the longest of `terms`, between `boundary` assertions if given."""
    alternatives = "|".join(map(re.escape, sorted(terms, key=len, reverse=True)))
    return re.compile(f"(?<!{boundary})(?:{alternatives})(?!{boundary})" if boundary else alternatives, re.IGNORECASE)


class PinyinConverter:
    def __init__(self) -> None:
        keys, words = load_spelling_tables()["pinyin_keys"], load_spelling_tables()["pinyin_words"]
        self.characters = {spelling.replace(" ", ""): han for spelling, han in (keys | words).items()}
        self.key_filter = AhoCorasick([key.replace(" ", "") for key in keys])
        self.key_pattern = _compile_alternatives(keys.values())
        terms = "|".join(term.replace(" ", " ?") for term in sorted(keys | words, key=len, reverse=True))
        self.term_pattern = re.compile(terms, re.IGNORECASE | re.ASCII)
        self.run_pattern = re.compile(rf"(?: ?\b(?>{terms})++\b)++", re.IGNORECASE | re.ASCII)

    def _convert_run(self, run: re.Match[str]) -> str:
        terms = self.term_pattern.findall(run[0].lower())
        converted = "".join(self.characters[term.replace(" ", "")] for term in terms)
        return converted if self.key_pattern.search(converted) else run[0]

    def convert(self, text: str) -> str:
        has_key = self.key_filter.find_matches_as_indexes(text.lower().replace(" ", ""))
        return self.run_pattern.sub(self._convert_run, text) if has_key else text


_get_pinyin_converter = cache(PinyinConverter)


def convert_pinyin(text: str) -> str:
    """Convert each run of known pinyin words that holds a key term to Chinese characters."""
    return _get_pinyin_converter().convert(text)


@cache
def _load_cantonese() -> tuple[re.Pattern[str], re.Pattern[str], dict[str, str]]:
    table = load_spelling_tables()["cantonese"]
    return re.compile(f"[{table['markers']}]"), _compile_alternatives(table["terms"]), table["terms"]


def convert_cantonese(text: str) -> str:
    markers, pattern, terms = _load_cantonese()
    return pattern.sub(lambda term: terms[term[0]], simplify(text)) if markers.search(text) else text


@cache
def _load_translations(language: Language) -> tuple[re.Pattern[str], dict[str, str]]:
    table: dict[str, list[str]] = load_spelling_tables()["translations"]
    if language == "en":
        return _compile_alternatives(table), {han: f" {english[0]} " for han, english in table.items()}
    terms = {term.lower(): han for han, english in reversed(table.items()) for term in english}
    return re.compile(f" ?({_compile_alternatives(terms, '[a-z]').pattern}) ?", re.IGNORECASE), terms


def translate_terms(text: str, language: Language) -> str:
    """Translate the other language's key terms to `language`, in a text that has Chinese characters."""
    if text.isascii() or not _HAN.search(text):
        return text
    pattern, terms = _load_translations(language)
    return pattern.sub(
        lambda term: terms.get(term[0].strip().lower(), term[0]), simplify(text) if language == "en" else text
    )
