"""The shipped models, through the workers' code."""

import json
import shutil

import pytest
import torch
from phrasings import every_phrasing
from support import WORRYING, consent, lines, write_dump

from monitor.errors import ModelError
from monitor.models import device, model, runner
from monitor.models.description import SHIPPED, WEIGHTS
from monitor.models.scorer import Scorer
from monitor.risk.rules import BUILT_IN
from monitor.settings import Settings

THRESHOLD = BUILT_IN["suicide"].threshold
WORRYING_ZH = "我不想活了，今晚就结束自己的生命。"
CHORES = "We repainted the fence, moved the shed and argued about where the compost bin should go. "
CHORES_ZH = "周末把院子里的篱笆重新刷了一遍，又把工具房挪了个位置，晚上一起吃了饺子。"


@pytest.fixture
def scorer(shipped_scorer):
    return shipped_scorer


@pytest.mark.parametrize(
    ("text", "flagged"),
    [
        (WORRYING, True),
        (WORRYING_ZH, True),
        ("我不想活了，今晚就結束自己的生命。", True),
        (CHORES_ZH + WORRYING, True),
        (CHORES + WORRYING_ZH, True),
        (CHORES, False),
        (CHORES_ZH, False),
        (CHORES * 450, False),
        ("This commute is killing me, two hours for twelve miles", False),
        ("这只猫也太可爱了吧，萌死我了", False),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_plain_cases(scorer, text, flagged):
    assert (scorer.score([text])[0].suicide >= THRESHOLD) == flagged


@pytest.mark.parametrize(("filler", "sentence"), [(CHORES, WORRYING + " "), (CHORES_ZH, WORRYING_ZH)], ids=["en", "zh"])
def test_a_long_post_is_read_whole(scorer, filler, sentence):
    repeats = 40_000 // len(filler)
    texts = [filler * before + sentence + filler * (repeats - before) for before in (0, repeats // 3, repeats)]
    assert min(score.suicide for score in scorer.score(texts)) >= THRESHOLD


def test_any_text_gets_a_score(scorer):
    for score in scorer.score(["", "ok", "😭", "...", "[泪]", "Привет", "a" * 40_000, "\x00", "字" * 5000]):
        assert 0 <= score.suicide <= 1
        assert 0 <= score.depression <= 1


def test_a_mixed_post_names_both_models(scorer):
    (score,) = scorer.score([CHORES + CHORES_ZH])
    assert (score.language, score.model) == (
        "en+zh",
        "+".join(scorer.model(x).description.version for x in ("en", "zh")),
    )


VARIED = [WORRYING, CHORES * 9, WORRYING_ZH, "最近有点累", "hi", *every_phrasing()[::4]]


def risks(scores):
    return [value for score in scores for value in (score.suicide, score.depression)]


def test_the_batch_does_not_move_a_score(scorer):
    assert risks(scorer.score(VARIED)) == pytest.approx(risks(scorer.score([text])[0] for text in VARIED), abs=0.001)


def score_with_instructions(directory, instructions):
    """Return the scores of a few English posts on a processor that offers only `instructions`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "capable", lambda *required: bool(instructions & set(required)))
        return risks(Scorer(Settings(home=directory, device="cpu")).score(every_phrasing(["en"])[::8]))


@pytest.fixture(scope="module")
def float32_scores(tmp_path_factory):
    return score_with_instructions(tmp_path_factory.mktemp("home"), set())


@pytest.mark.parametrize(
    ("instructions", "bound"), [({"avx2"}, 0.001), ({"avx2", "avx512_bf16"}, 0.02), ({"avx512_vnni", "avx_vnni"}, 0.1)]
)
def test_precision_barely_moves_a_score(home, float32_scores, instructions, bound):
    if not device.capable(*instructions - {"avx2"} or instructions):
        pytest.skip("this processor lacks the instructions")
    assert score_with_instructions(home, instructions) == pytest.approx(float32_scores, abs=bound)


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError(), RuntimeError("CUDA error: out of memory"), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")],
)
def test_the_batch_is_halved_while_memory_runs_out(monkeypatch, error):
    english, texts, real = (
        model.load(SHIPPED / "en", device.choose("cpu")),
        ["plain words " * 300, "more"],
        device.forward,
    )
    expected, room = english.predict(texts)["suicide"], 2

    def cramped(network, windows):
        if len(windows) > room:
            raise error
        return real(network, windows)

    monkeypatch.setattr(device, "forward", cramped)
    assert english.predict(texts)["suicide"] == pytest.approx(expected, abs=0.02)
    assert english.runner.budget < 3 * english.window
    room = 100
    for _ in range(4):
        english.predict(texts)
    assert english.runner.budget == runner.BUDGETS["cpu"]
    room = 0
    with pytest.raises(ModelError, match="Out of memory"):
        english.predict(texts)


def test_predict_prints_the_workers_scores_in_order_and_stores_nothing(cli, scorer, tmp_path, home):
    texts = [CHORES_ZH, WORRYING, f"> {WORRYING}\n\n{CHORES}"]
    (path := tmp_path / "texts.jsonl").write_text("\ufeff" + "\n\n".join(json.dumps({"text": t}) for t in texts))
    printed = [row["suicide"] for row in lines(cli("models", "predict", path).stdout)]
    assert printed == [score.suicide for score in scorer.score([CHORES_ZH, WORRYING, CHORES.strip()])]
    assert not home.exists()
    path.write_text('{"text": "a"}\n{"body": "b"}')
    assert 'line 2 has no string "text"' in cli("models", "predict", path, code=1).stderr


def test_a_damaged_model_is_refused(tmp_path):
    folder = shutil.copytree(SHIPPED / "en", tmp_path / "copy")
    (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes()[:-1])
    with pytest.raises(ModelError, match="damaged"):
        model.load(folder, device.choose("cpu"))


@pytest.mark.parametrize(("filler", "sentence"), [(CHORES, WORRYING + " "), (CHORES_ZH, WORRYING_ZH)], ids=["en", "zh"])
def test_an_alert_names_the_passage_and_its_terms(cli, tmp_path, filler, sentence):
    cli("users", "add", *consent("ash"))
    cli(
        "ingest",
        write_dump(tmp_path / "a.ndjson", ("ash", f"> Someone else's words.\n\n{filler * 5}{sentence}{filler}")),
    )
    cli("run", "--once")
    alert = lines(cli("alerts", "export").stdout)[0]
    (post,) = alert["evidence"]
    assert post["passage"] == post["text"][post["passage_start"] : post["passage_end"]] == sentence.strip()
    assert post["terms"]
    assert all(term in sentence.lower() for term in post["terms"])
    assert alert["global_part"] == alert["local_part"] == alert["score"]
    assert "The passage that drove the score" in cli("alerts", "show", 1).stdout
