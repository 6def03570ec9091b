"""The shipped cascade with its real second stage, and without it."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from lessons import write_lines
from servers import free_port
from support import WORRYING, consent, lines, spelled_out, write_dump

from monitor import detection, scoring
from monitor.models import encoder_files
from monitor.models.cascade_model import CascadeModel
from monitor.models.score import Score
from monitor.models.scorer import Scorer
from monitor.models.second_stage import SecondStage
from monitor.risk.priority import get_default_priority
from monitor.settings import Settings
from monitor.store import tables
from monitor.store.database import Database

ACT = "just took the whole bottle of my sleeping pills, getting dizzy now"
STATEMENT = "I want to kill myself."


def get_priority(score):
    return get_default_priority(score.suicide, score.acute, score.self_harm, score.reduced)


def get_detection_check(cli):
    return next(row for row in lines(cli("status", "--format", "jsonl", code=1).stdout) if row["check"] == "detection")


def get_stored_scores(home):
    with closing(Database(Settings(home=home))) as database, database.read() as connection:
        return connection.execute(tables.scores.select()).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ACT, "urgent"),
        (STATEMENT, "urgent"),
        ("药已经全部吞下去了，头开始晕了，别来找我", "urgent"),
        ("burned my arm on purpose again last night. i dont want to die, it just makes my head quiet", "same-day"),
        ("又拿刀片划了手臂，不是想死，只是这样心里才好受一点", "same-day"),
        ("Took my evening tablets half an hour ago and now I'm waiting for the match to start", None),
        ("感冒药按时吃了，头不晕了，明天就能上班", None),
    ],
)
def test_posts_are_graded(shipped_scorer, text, expected):
    (score,) = shipped_scorer.score([text])
    assert get_priority(score) == expected
    assert not score.reduced
    assert score.stage == 2 or expected is None


def test_disguised_statements_alert(shipped_scorer):
    texts = ["i just want to d!e", "feeling su1cidal again 🥳🎉", "#IAmGoingToEndMyLife", "ɪ ᴡᴀɴᴛ ᴛᴏ ᴇɴᴅ ᴍʏ ʟɪꜰᴇ"]
    texts += ["tonight I am going to 自杀", "我真的想 kill myself", "wo bu xiang huo le", "我唔想再活落去，好想死咗佢"]
    scores = shipped_scorer.score(texts)
    assert [text for text, score in zip(texts, scores, strict=True) if not get_priority(score)] == []


def test_another_language_is_scored_and_marked(shipped_scorer):
    (score,) = shipped_scorer.score(["Hoy fui al mercado con mi madre y compramos naranjas."])
    assert (score.language, score.model[:3]) == ("other", "en-")


def test_an_error_on_one_post_leaves_it_to_the_first_stage(shipped_scorer, monkeypatch):
    compute_logits = SecondStage.compute_logits

    def fail_on_note(stage, texts):
        if any("note" in text for text in texts):
            raise ValueError(texts)
        return compute_logits(stage, texts)

    monkeypatch.setattr(SecondStage, "compute_logits", fail_on_note)
    monkeypatch.setattr(shipped_scorer.model("en"), "failure", None)
    failed, scored = shipped_scorer.score([WORRYING, STATEMENT])
    assert [(score.stage, score.reduced, get_priority(score)) for score in (failed, scored)] == [
        (1, True, "urgent"),
        (2, False, "urgent"),
    ]
    assert shipped_scorer.get_failures() == ["It failed with ValueError."]


def test_a_host_that_is_short_of_memory_is_told(home, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=300_000_000))
    scorer = Scorer(Settings(home=home))
    assert get_priority(scorer.score([STATEMENT])[0]) == "urgent"
    assert "300 MB is free" in scorer.get_failures()[0]


def test_other_files_in_place_of_the_encoder_are_refused(cli, configure, tmp_path):
    for encoder in encoder_files.get_shipped_encoders():
        (tmp_path / encoder.name).mkdir(parents=True)
        for name in encoder_files.FILES:
            (tmp_path / encoder.name / name).write_text("{}")
    configure(encoder_directory=tmp_path)
    assert "are not those of FacebookAI/roberta-base" in cli("models", "fetch", code=1).stderr
    result = cli("models", "predict", write_lines(tmp_path / "texts.jsonl", [{"text": STATEMENT}]))
    assert "Detection is reduced" in result.stderr
    assert [(row["priority"], row["reduced"]) for row in lines(result.stdout)] == [("urgent", True)]


def test_fetch_fills_a_directory_for_a_closed_network(cli, configure, tmp_path):
    cli("models", "fetch", "--output", tmp_path / "encoders")
    configure(encoder_directory=tmp_path / "encoders")
    assert cli("models", "fetch").stdout.count(str(tmp_path / "encoders")) == 2


def test_without_the_hub_an_alert_opens_and_is_scored_again_later(cli, processes, home, tmp_path):
    cli("users", "add", *consent("ash"))
    cli("ingest", write_dump(tmp_path / "a.ndjson", ("ash", STATEMENT)))
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}", "HF_HUB_CACHE": str(tmp_path / "cache")}
    result = processes.run("run", "--once", "--format", "jsonl", **hub)
    assert [alert["priority"] for alert in lines(result.stdout)] == ["urgent"]
    assert "Detection is reduced" in result.stderr
    assert "Cannot download FacebookAI/roberta-base" in get_detection_check(cli)["detail"]

    assert "reduced" not in cli("run", "--once").stderr
    assert [(score.stage, score.reduced) for score in get_stored_scores(home)] == [(2, False)]
    assert get_detection_check(cli)["ok"]
    assert len(lines(cli("alerts", "export").stdout)) == 1


def test_a_service_never_waits_for_a_download(home, monkeypatch):
    monkeypatch.setattr(encoder_files, "find_encoder", lambda *_: None)
    monkeypatch.setattr(encoder_files, "download_encoder", pytest.fail)
    scorer = Scorer(Settings(home=home), may_download=False)
    assert isinstance(scorer.model("en"), CascadeModel)
    (score,) = scorer.score([STATEMENT])
    assert (score.reduced, get_priority(score)) == (True, "urgent")


def test_the_fetcher_retries_and_then_queues_what_was_missed(clinic, tmp_path):
    clinic.enrol()
    clinic.ingest("s=0.1 reduced", "s=0.1")
    clinic.run()
    closed = clinic.settings.model_copy(update={"encoder_directory": tmp_path})
    fetcher = detection.EncoderFetcher(clinic.database, closed, clinic.clock)
    fetcher.run_step()
    assert clinic.rows(tables.queue) == []
    with clinic.database.read() as connection:
        assert "1 post scored without the second stage" in detection.describe_reduction(connection, clinic.now)

    fetcher.settings = clinic.settings
    fetcher.run_step()
    assert len(clinic.rows(tables.queue)) == 1
    clinic.score(lambda texts: [Score(0.95, 0, None, 0, 0, "en", "full", acute=0.9, stage=2) for _ in texts])
    assert [alert.priority for alert in clinic.assess()] == ["urgent"]
    with clinic.database.read() as connection:
        assert detection.describe_reduction(connection, clinic.now) is None


def test_new_shipped_models_score_the_window_again_once(clinic):
    clinic.enrol()
    clinic.ingest("s=0.1", clinic.post("s=0.1 old", days=60))
    clinic.score(lambda texts: [Score(0.1, 0, None, 0, 0, "en", "en-earlier") for _ in texts])
    clinic.assess()
    for expected_count in (1, 0):
        detection.register_shipped_models(clinic.database)
        clinic.assess()
        assert len(clinic.rows(tables.queue)) == expected_count
        clinic.score(lambda texts: [Score(0.1, 0, None, 0, 0, "en", "new", switch=2) for _ in texts])


def test_each_slice_of_a_batch_is_stored_at_once_and_renews_the_lease(clinic, monkeypatch):
    monkeypatch.setattr(scoring, "SLICE_CHARACTERS", 1)
    clinic.enrol()
    clinic.ingest("s=0.1", "s=0.2", "s=0.3")
    stored_counts = []

    def score_slowly(texts):
        stored_counts.append(len(clinic.rows(tables.scores)))
        clinic.wait(seconds=clinic.settings.lease_seconds - 1)
        assert clinic.lease() is None
        return spelled_out(texts)

    clinic.score(score_slowly)
    assert stored_counts == [0, 1, 2]
