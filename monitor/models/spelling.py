"""Rewrites disguised spellings as plain ones, before any model reads a text."""

import html
import re
import string
import unicodedata
from functools import cache

from monitor.models.text import EMOJI, HAN
from monitor.models.transliteration import convert_cantonese, convert_pinyin, load_spelling_tables

MAX_SEGMENTED_LENGTH = 80  # in letters
MIN_SPACED_LETTERS = 5  # a shorter run of single letters is joined only if it spells known words

_LETTER_NAME = re.compile(
    r"(?:LATIN LETTER SMALL CAPITAL|REGIONAL INDICATOR SYMBOL LETTER"
    r"|(?:NEGATIVE \w+|PARENTHESIZED) LATIN (?:CAPITAL|SMALL) LETTER) ([A-Z])"
)
_STYLED_BLOCKS = ((0x250, 0x2B0), (0x1D00, 0x1D30), (0x249C, 0x24B6), (0xA730, 0xA7B0), (0x1F110, 0x1F200))
_STYLED_LETTERS = {
    code: match[1].lower()
    for block in _STYLED_BLOCKS
    for code in range(*block)
    if (match := _LETTER_NAME.fullmatch(unicodedata.name(chr(code), "")))
} | str.maketrans("ғǫıɑɡ‘’“”", "fqiag''\"\"")
_LOOKALIKES = str.maketrans(
    "аеорсухіјѕԁԛԝӏһкмтвнпгиԍАЕОРСУХІЈЅКМТВНԜӀαεικνορτυχωηΑΒΕΖΗΙΚΜΝΟΡΤΥΧ",
    "aeopcyxijsdqwlhkmtbhnrugAEOPCYXIJSKMTBHWIaeikvoptuxwnABEZHIKMNOPTYX",
)
# The letters that a mask character can stand for.
_MASKS = {"1": "il", "!": "il", "|": "il", "3": "e", "€": "e", "0": "o", "4": "a", "5": "s", "$": "s", "7": "t"}
_MASKS |= dict.fromkeys("*#@_%/?+-.", string.ascii_lowercase)
_FULLY_MASKED = {"d**": "die", "k***": "kill", "s******": "suicide", "s*******": "suicidal"}

_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufe0e\ufe0f\ufeff\u20e3\u0300-\u036f\U0001f3fb-\U0001f3ff]")
_CYRILLIC_OR_GREEK = re.compile("[\u0370-\u052f]")
_WORD = re.compile(r"[^\W\d_]+")
_HAN = re.compile(f"[{HAN}]")
_EMOJI_RUN = re.compile(f" ?[{EMOJI}\u2b50][{EMOJI}\u2b50 ]*")
_BRACKETED = re.compile(r"\[(\w{1,8})\]")
_SYMBOLS = "-*#@_%/?+.!|$€0-9"
_MASKED_WORD = re.compile(f"(?<![a-zA-Z0-9/:])(?:[a-zA-Z]++[{_SYMBOLS}]|[*$0-9][a-zA-Z]{{2}})[{_SYMBOLS}a-zA-Z]*+")
_SPACED_LETTERS = re.compile(r"(?<![\w'.*/-])[a-zA-Z](?:(?:(?: [./|] | {1,3})[a-zA-Z](?![\w']|[.*/-]\w)){2,}+)")
_HASHTAG = re.compile(r"(?<![#(])#([a-zA-Z][a-zA-Z0-9_]*+)")
_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_")
_SPACED_HAN = re.compile(f"(?<![{HAN}])[{HAN}](?:[ .,、~-]{{1,2}}[{HAN}](?![{HAN}])){{2,}}+")
_SPLIT_HAN = re.compile(
    f"(?<=[{HAN}])[*/|_·•\\\\]+(?=[{HAN}])|(?<=自)[ .,、~-](?=[杀殺残殘])|(?<=[想去])[ .、~-](?=死)|(?<=跳)[ .](?=楼)"
)


@cache
def _get_words(table: str) -> dict[str, None]:
    """Return the words of a table as an ordered set."""
    return dict.fromkeys(load_spelling_tables()[table].split())


@cache
def _get_vocabulary() -> frozenset[str]:
    return frozenset(_get_words("masked_words") | _get_words("common_words"))


def _segment_words(letters: str) -> str | None:
    """Return `letters` split into the fewest known words, or None if no split exists."""
    if len(letters) > MAX_SEGMENTED_LENGTH:
        return None
    vocabulary, splits = _get_vocabulary(), {0: list[str]()}
    for end in range(1, len(letters) + 1):
        if options := [
            [*words, letters[start:end]] for start, words in splits.items() if letters[start:end] in vocabulary
        ]:
            splits[end] = min(options, key=len)
    return " ".join(splits[len(letters)]) if len(letters) in splits else None


def _find_masked_word(token: str) -> str | None:
    """Return the word whose letters `token` replaces with symbols, if enough letters are left to tell."""
    letter_count = sum(map(str.isalpha, token))
    if letter_count < max(2, token.count("*")) or (token[0] == "*" and letter_count < 5):
        return _FULLY_MASKED.get(token)
    candidates = (word for word in _get_words("masked_words") if len(word) == len(token))
    return next(
        (word for word in candidates if all(b in _MASKS.get(a, a) for a, b in zip(token, word, strict=True))), None
    )


def _unmask_word(match: re.Match[str]) -> str:
    """Restore a word with symbols in place of letters ("d!e") or between them ("k.i.l.l", "want_to_die")."""
    token = match[0].rstrip("!?.-/")
    parts = _WORD.findall(token.lower())
    if token.isalpha() or (len(parts) == 1 and parts[0] in _get_vocabulary()):
        return match[0]
    word = _find_masked_word(token.lower())
    if not word and len(parts) > 1 and not any(map(str.isdigit, token)):
        joined = "".join(parts)
        if joined in _get_words("masked_words"):
            word = joined
        elif len(parts) > 2:
            word = " ".join(parts) if _get_vocabulary().issuperset(parts) else _segment_words(joined)
    return word + match[0][len(token) :] if word else match[0]


def _join_letters(match: re.Match[str]) -> str:
    letters = "".join(_WORD.findall(match[0])).lower()
    if segmented := _segment_words(letters):
        return segmented
    return re.sub(r"(?<=\w) (?=\w)", "", match[0]) if len(letters) >= MIN_SPACED_LETTERS else match[0]


def _split_hashtag(match: re.Match[str]) -> str:
    return f" {_segment_words(match[1].lower()) or _CASE_BOUNDARY.sub(' ', match[1])} "


def _replace_lookalikes(text: str) -> str:
    """Replace Cyrillic and Greek letters that imitate Latin ones. Real words in those scripts are kept."""
    replaced = text.translate(_LOOKALIKES)
    if not _CYRILLIC_OR_GREEK.search(replaced) and re.search("[a-zA-Zіѕԁ]", text):
        return replaced
    return _WORD.sub(lambda word: word[0].translate(_LOOKALIKES) if re.search("[a-zA-Z]", word[0]) else word[0], text)


def _replace_emoji(text: str, language: str) -> str:
    names = load_spelling_tables()["emoji"]

    def get_replacement(match: re.Match[str]) -> str:
        words = [names[emoji][language] for emoji in dict.fromkeys(match[0]) if emoji in names]
        return "".join(words) if language == "zh" else f" {' '.join(words)} " if words else " "

    return _EMOJI_RUN.sub(get_replacement, text)


def _normalize_unicode(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text.translate(_STYLED_LETTERS))
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", decomposed))
    if _CYRILLIC_OR_GREEK.search(text):
        text = _replace_lookalikes(text)
    if not _HAN.search(text):
        return _replace_emoji(text, "en")
    text = _BRACKETED.sub(lambda match: "" if match[1] in _get_words("emoticons") else match[0], text)
    text = _SPACED_HAN.sub(lambda match: "".join(_HAN.findall(match[0])), _replace_emoji(text, "zh"))
    return convert_cantonese(_SPLIT_HAN.sub("", text))


def normalize_spelling(text: str) -> str:
    """Return `text` with styled, masked and spaced letters, hashtags, pinyin and Cantonese in plain spelling.

    Emoji and emoticons are dropped, since cheerful ones would outweigh the words. Text with nothing else keeps them.
    """
    plain = html.unescape(text)
    if not plain.isascii():
        plain = _normalize_unicode(plain)
    plain = _SPACED_LETTERS.sub(_join_letters, _MASKED_WORD.sub(_unmask_word, plain))
    if "#" in plain:
        plain = _HASHTAG.sub(_split_hashtag, plain)
    return convert_pinyin(plain).strip() or text
