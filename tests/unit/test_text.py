import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.models import ngrams, passage, windows
from monitor.models.lexicon import lexicon
from monitor.models.text import clean, is_foreign, prepare, scripts
from monitor.sources.post import own_words


@pytest.mark.parametrize(
    ("text", "languages"),
    [
        ("plain words", {"en"}),
        ("😭", {"en"}),
        ("今天买了 iPhone Pro [doge][doge][doge]", {"zh"}),
        ("I ordered 饺子 for the first time", {"en"}),
        ("今天真的很难过 and I do not know why", {"en", "zh"}),
        ("[泪]", {"zh"}),
    ],
)
def test_the_text_chooses_the_model(text, languages):
    assert {language for language, written_in in scripts(clean(text)).items() if written_in} == languages


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "Title\n\nI CAN’T… see https://example.invalid/a u/someone", "title . i cant . see"),
        ("en", "Title : I can't see!", "title . i cant see"),
        ("en", "ｗｉｄｅ ca\u200bfé 😭😭", "wide cafe loudly crying face"),
        ("zh", "這裡的燈壞了", "这里的灯坏了"),
        ("zh", "好,累， 啊 !！", "好,累,啊!"),
        ("zh", "回复@某某某:好的", "回复,某某某,好的"),
        ("zh", "@某某某我很难过", "某某某我很难过"),  # nothing ends the name, so no word is given up
        ("zh", "看http://t.cn/abc这个", "看,这个"),
    ],
)
def test_preparation(language, text, expected):
    assert prepare(clean(text), language) == expected


@pytest.mark.parametrize(
    ("text", "foreign"),
    [
        ("Сегодня идёт дождь", True),
        ("今日は雨がふっています", True),
        ("好开心(๑•̀ㅂ•́)و 明天放假", False),
        ("naïve café π", False),
    ],
)
def test_other_scripts_are_noticed(text, foreign):
    assert is_foreign(clean(text)) == foreign


def test_sentences_lose_their_marks_and_long_ones_are_cut():
    tokens = np.array([5, 6, 0, 7, 0, *range(10, 40)])
    assert [part.tolist() for part in windows.sentences(tokens, tokens == 0)] == [
        [5, 6],
        [*range(10, 31)],
        [*range(19, 40)],
    ]


def test_quotes_are_not_the_persons_words_but_spoilers_and_faces_are():
    assert own_words("> theirs\n>> older\n\nmine\n>!secret!<\n>_< oh", "reddit").strip() == "mine\n>!secret!<\n>_< oh"
    assert own_words(">> 我的话", "weibo") == ">> 我的话"


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "Gonna KMS. I don't want to live", ["kms", "dont want to live"]),
        ("en", "new kmsx driver", []),
        ("zh", "真的不想活了", ["不想活了"]),
        ("zh", "這個來自殺毒軟體", []),  # 自杀 stands across the words 来自 and 杀毒
    ],
)
def test_lexicon_terms_count_between_word_boundaries(language, text, expected):
    assert lexicon(language).find(prepare(clean(text), language)).get("suicide", []) == expected


@given(st.integers(0, 3000))
def test_windows_hold_every_short_run_of_tokens_whole(length):
    cut = windows.cut(np.arange(length))
    assert max(map(len, cut)) <= windows.WINDOW
    starts = {start for window in cut for start in window[: len(window) - windows.OVERLAP + 1]}
    assert starts >= set(range(length - windows.OVERLAP + 1))


@given(st.lists(st.integers(0, windows.WINDOW), max_size=60), st.integers(1, 600))
def test_batches_keep_to_the_budget_and_lose_nothing(lengths, budget):
    rows = [np.arange(length) for length in lengths]
    batches = list(windows.batches(rows, budget))
    assert sorted(n for batch in batches for n in batch) == list(range(len(rows)))
    assert all(len(batch) == 1 or windows.pad([rows[n] for n in batch]).size <= budget for batch in batches)


@given(st.lists(st.lists(st.integers(3, 9), max_size=8), min_size=1, max_size=6))
def test_ngrams_stay_within_their_window(token_lists):
    rows = [np.array(tokens, np.int64) for tokens in token_lists]
    owners, buckets = ngrams.hashed(rows)
    for n, tokens in enumerate(token_lists):
        distinct = {tuple(tokens[i : i + k]) for k in range(1, ngrams.LONGEST + 1) for i in range(len(tokens) - k + 1)}
        assert buckets[owners == n].tolist() == ngrams.hashed([rows[n]])[1].tolist()
        assert (owners == n).sum() == len(distinct)


@given(st.text(st.sampled_from('ab .,!?\n。，字…"') | st.characters(), max_size=600))
def test_sentences_cover_every_word_in_order(text):
    parts = [text[start:end] for start, end in passage.sentences(text)]
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert max(map(len, parts), default=0) <= 202


def test_a_passage_grows_only_when_no_sentence_is_convincing_alone():
    def predict(texts):
        return [{"suicide": 0.9 if "A" in text and "B" in text else 0.05 + 0.01 * ("B" in text)} for text in texts]

    texts = ["No. A and B. No.", "No. No. A. B. No. No.", "A B", "No. No."]
    found = passage.find(texts, predict(texts), [{}] * len(texts), ["suicide"], predict)
    assert [text[slice(*spans["suicide"])] if spans else None for text, spans in zip(texts, found, strict=True)] == [
        "A and B.",
        "No. A. B.",
        "A B",
        None,
    ]


def test_a_processors_batches_take_few_shapes_and_hold_each_window_once():
    rng, shapes = np.random.default_rng(0), set()
    for _ in range(50):
        some = [np.zeros(size, np.int64) for size in rng.integers(windows.WINDOW + 1, size=rng.integers(1, 900))]
        plan = list(windows.batches(some, 1536, mixed=False))
        assert sorted(n for batch in plan for n in batch) == list(range(len(some)))
        assert all(len({windows.width(some[n]) for n in batch}) == 1 for batch in plan)
        shapes |= {(len(batch), windows.width(some[batch[0]])) for batch in plan}
    assert len(shapes) < 100
