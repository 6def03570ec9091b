import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.models.language_id import is_unsupported
from monitor.models.spelling import normalize_spelling
from monitor.models.text import clean, prepare, prepare_verbatim
from monitor.models.transliteration import translate_terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gonna k1ll mys3lf!", "gonna kill myself!"),
        ("so su*cidal.", "so suicidal."),
        ("i wanna d**", "i wanna die"),
        ("$uicide or sui.cide", "suicide or suicide"),
        ("let me k.i.l.l myself", "let me kill myself"),
        ("i w a n t t o d i e", "i want to die"),
        ("ready_to_die", "ready to die"),
        ("ready 👏 to 👏 die 🥳🎉", "ready to die"),
        ("got the 💊", "got the pills"),
        ("#ReadyToEndItAll", "ready to end it all"),
        ("#tiredofliving", "tired of living"),
        ("ʀᴇᴀᴅʏ ᴛᴏ ᴅɪᴇ", "ready to die"),
        ("🅻🅴🆃 🅼🅴 ⓓⓘⓔ", "let me die"),
        ("lеt mе dіе", "let me die"),
        ("活够了 [哈哈][赞]", "活够了"),
        ("[我想死]", "[我想死]"),
        ("好 想 跳 楼", "好想跳楼"),
        ("想自/杀", "想自杀"),
        ("wǒ bù xiǎng huó le", "我不想活了"),
        ("今晚就tiaolou", "今晚就跳楼"),
        ("我唔想活落去", "我不想活下去"),
    ],
)
def test_disguised_spelling_becomes_plain(text, expected):
    assert normalize_spelling(text) == expected


@pytest.mark.parametrize(
    "text",
    ["**4th** place :D**", "long silence", "802.11b/g/n", "s**t happens", "P.S. call me", "Я иду в парк", "😭", "[泪]"],
)
def test_ordinary_spelling_is_kept(text):
    assert normalize_spelling(text) == text


def test_key_terms_of_a_mixed_sentence_are_translated():
    assert translate_terms("tonight I will 上吊", "en").split() == ["tonight", "I", "will", "hang", "myself"]
    assert translate_terms("我今晚就 overdose", "zh") == "我今晚就吞药"


@pytest.mark.parametrize(
    ("text", "language", "word"),
    [
        ("@阿青我要跳楼：别找我", "zh", "我要跳楼"),
        ("&不想活;", "zh", "不想活"),
        ("ewww.suicidal thoughts", "en", "suicidal"),
        ("sad&dying; help", "en", "dying"),
        ("back@suicidal again", "en", "suicidal"),
    ],
)
def test_link_and_mention_patterns_keep_the_authors_words(text, language, word):
    normalized = normalize_spelling(text)
    assert word in prepare(clean(normalized), language)
    assert word in prepare_verbatim(normalized, language)


@given(st.text(), st.text())
def test_normalisation_keeps_a_statement_between_any_texts(before, after):
    assert re.search(r"end my life", normalize_spelling(f"{before} so I will end my life now {after}"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hoy fui al mercado con mi madre", True),
        ("Ich kann seit Wochen nicht schlafen", True),
        ("Je ne vois plus personne", True),
        ("Мне очень плохо сегодня", True),
        ("Made lentil soup, froze half", False),
        ("lol no way dude", False),
        ("今天试了 iced oat latte，还不错", False),
    ],
)
def test_other_languages_are_identified(text, expected):
    assert is_unsupported(text, clean(text)) == expected
