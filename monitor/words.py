"""What case workers read, in English or Chinese. The English wording is the key."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Protocol

LANGUAGES = ("en", "zh")


class Translate(Protocol):
    def __call__(self, text: str, /, **values: object) -> str: ...


@cache
def chinese() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("words-zh.toml").read_text(encoding="utf-8"))


def translator(language: str) -> Translate:
    def translate(text: str, /, **values: object) -> str:
        found = chinese().get(text, text) if language == "zh" else text
        return found.format(**values) if values else found

    return translate
