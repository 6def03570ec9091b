"""Text preparation, the same in training and in scoring.

Case, links, mentions and most punctuation, such as a comma's width, say more about a post's source and year than about
its author, so they go.
"""

import re
import unicodedata
from functools import cache

from opencc import OpenCC

from monitor.models.description import Language

HAN = "\u3400-\u9fff"
EMOJI = "\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff"
MARKS = "。!?~"  # those that carry tone in Chinese; any other mark or space counts as a comma
SEVERAL_WORDS, SEVERAL_CHARACTERS = 3, 4

# A mention in Chinese characters is kept, since nothing marks where the name ends and the author's words begin.
LINK_OR_MENTION = re.compile(
    r"https?://[!-~]+|&(?:amp|gt|lt|nbsp|quot|#\w{2,6});|@用户"
    r"|(?<![a-z0-9])(?:www\.[a-z0-9-]+\.[a-z]{2,}[!-~]*|/?[ur]/[a-z0-9_-]+|@[a-z0-9_-]+)",
    re.IGNORECASE,
)
_INVISIBLE = re.compile("['\u2018\u2019`\u00ad\u200b-\u200f\u2060\ufe0f\ufeff\u0300-\u036f]")
_EMOTICON = re.compile(r"\[\w{1,8}\]")
_EMOJI = re.compile(f"([{EMOJI}])\\1*")
_HAN = re.compile(f"[{HAN}]")
_OTHER_LETTER = re.compile(rf"[^\W\d_a-z{HAN}]")
_LATIN_WORD = re.compile(r"[a-z]+")
_ENGLISH_TOKEN = re.compile(r"[a-z0-9]+|[.?]")
_SENTENCE_END = re.compile(r"[!\n]| : ")
_LINE_END = re.compile(r"(?<=\w)[ \r]*+\n")
_END_RUN = re.compile(r"([.?])(?: [.?])+")
_ENGLISH_PASSAGE = re.compile(r"(?<![a-z])[a-z]++(?:[ -@\n]++[a-z]++){2,}")
_NOT_CHINESE = re.compile(f"[^{HAN}{EMOJI}a-z0-9{MARKS}]+")
_MARK_RUN = re.compile(f",?([{MARKS}])[,{MARKS}]*")


@cache
def _simplifier() -> OpenCC:
    return OpenCC("t2s")


def simplify(text: str) -> str:
    """Convert traditional Chinese characters to simplified ones."""
    return str(_simplifier().convert(text))


def clean(text: str) -> str:
    """Lower case, with no accents, apostrophes, invisible characters, links or mentions."""
    return LINK_OR_MENTION.sub(" ", _INVISIBLE.sub("", unicodedata.normalize("NFKD", text).lower()))


def scripts(cleaned: str) -> dict[Language, bool]:
    """The languages whose script occurs in the text, each with whether the post is written in it.

    A post is written in both if it has several words of each. One with neither script is read as English.
    """
    if not _HAN.search(cleaned):
        return {"zh": True} if _EMOTICON.fullmatch(cleaned.strip()) else {"en": True}
    bare = _EMOTICON.sub(" ", cleaned)
    words = len(_LATIN_WORD.findall(bare))
    if not words:
        return {"zh": True}
    english = words >= SEVERAL_WORDS
    return {"en": english, "zh": not english or len(_HAN.findall(bare)) >= SEVERAL_CHARACTERS}


def is_foreign(cleaned: str) -> bool:
    """Whether much of the text is in a script that neither model reads, such as Cyrillic, kana or Hangul."""
    foreign = 0 if cleaned.isascii() else len(_OTHER_LETTER.findall(cleaned))
    return foreign >= SEVERAL_CHARACTERS and foreign > sum(map(str.isalpha, cleaned)) / 3


def prepare(cleaned: str, language: Language) -> str:
    """What one language's model reads of a cleaned text."""
    if language == "en":
        named = _EMOJI.sub(lambda emoji: f" {unicodedata.name(emoji[1], '').lower()} ", cleaned)
        words = " ".join(_ENGLISH_TOKEN.findall(_SENTENCE_END.sub(".", named)))
        return _END_RUN.sub(r"\1", words).strip(". ")
    chinese = _NOT_CHINESE.sub(",", _ENGLISH_PASSAGE.sub(" ", cleaned)).strip(",")
    return simplify(_MARK_RUN.sub(r"\1", chinese))


def prepare_verbatim(text: str, language: Language) -> str:
    """What the second stage reads: English with its case and punctuation, and Chinese as `prepare` gives it."""
    if language == "zh":
        return prepare(clean(text), language)
    text = " ".join(_LINE_END.sub(". ", LINK_OR_MENTION.sub(" ", text).replace("*", "")).split())
    # A cased vocabulary splits words in capitals or in alternating case into meaningless pieces.
    return " " + (text.lower() if 4 * sum(map(str.isupper, text)) > len(text) else text)
