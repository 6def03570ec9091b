"""The model-written posts of tests/behaviour."""

import tomllib

from servers import ROOT


def suite(language):
    """label -> kind -> texts"""
    return tomllib.loads((ROOT / f"tests/behaviour/{language}.toml").read_text(encoding="utf-8"))


def every_phrasing(languages=("en", "zh")):
    return [
        text
        for language in languages
        for kinds in suite(language).values()
        for texts in kinds.values()
        for text in texts
    ]
