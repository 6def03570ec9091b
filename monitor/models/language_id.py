"""Tells whether a text is in a language that no model reads."""

import re
from functools import cache
from typing import Any

from monitor.models.text import is_foreign

MIN_WORD_COUNT = 3  # the identifier is unreliable on fewer
MAX_ENGLISH_SHARE = 0.2  # of function words; a text with more skips the identifier
MIN_CONFIDENCE, MAX_ENGLISH_PROBABILITY = 0.3, 0.02
SAMPLE_LENGTH = 600  # characters

_WORD = re.compile(r"[a-z]{2,}")
# Only those that are not also common words of another language in Latin script.
_FUNCTION_WORDS = frozenset(
    "the and you that this with have for not are but just my it its is to of what they like be can if dont im your "  # noqa: SIM905
    "from how why when would about there their were been thanks thank she his some more really know think".split()
)


@cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def is_unsupported(text: str, cleaned: str) -> bool:
    """Return whether `text`, of which `cleaned` is `clean(text)`, is mostly in neither English nor Chinese."""
    if is_foreign(cleaned):
        return True
    words = _WORD.findall(cleaned, 0, SAMPLE_LENGTH)
    if len(words) < MIN_WORD_COUNT or sum(map(_FUNCTION_WORDS.__contains__, words)) > MAX_ENGLISH_SHARE * len(words):
        return False
    probabilities = dict(_load_identifier().rank(text[:SAMPLE_LENGTH].lower()))
    language = next(iter(probabilities))
    is_confident = probabilities[language] >= MIN_CONFIDENCE and probabilities["en"] <= MAX_ENGLISH_PROBABILITY
    return bool(is_confident and language not in ("zh", "yue", "wuu", "zxx", "pcm"))
