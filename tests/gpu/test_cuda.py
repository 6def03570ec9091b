"""`make gpu` runs these. Without a GPU they are skipped."""

import pytest
import torch
from lessons import write_bert, write_rows
from phrasings import every_phrasing
from support import WORRYING, consent, lines, write_dump

from monitor.models.description import ARCHITECTURES, OVER_WORDS
from monitor.models.scorer import Scorer
from monitor.settings import Settings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_a_gpu_gives_the_processors_scores(home, monkeypatch):
    monkeypatch.setattr("monitor.models.device.capable", lambda *_: False)
    on_gpu, in_float32 = (Scorer(Settings(home=home, device=name)).score(every_phrasing()) for name in ("cuda", "cpu"))
    assert any(score.stage == 2 for score in on_gpu)
    assert not any(score.reduced for score in on_gpu)
    for output in ("suicide", "acute", "self_harm"):
        expected = [getattr(score, output) for score in in_float32]
        assert [getattr(score, output) for score in on_gpu] == pytest.approx(expected, abs=0.02)


def test_a_celery_worker_scores_on_the_gpu(cli, processes, configure, postgres_url, redis_url, tmp_path):
    configure(database_url=postgres_url, broker_url=redis_url)
    cli("users", "add", *consent("ash"))
    cli("ingest", write_dump(tmp_path / "a.ndjson", ("ash", WORRYING)))
    processes.await_log(processes.start("worker"), "worker_ready")
    cli("run", "--once")
    assert "suicide" in {alert["risk"] for alert in lines(cli("alerts", "export").stdout)}
    assert "1 on cuda" in cli("status", "--format", "jsonl", code=1).stdout


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_trains_on_the_gpu(cli, tmp_path, architecture):
    data, folder = write_rows(tmp_path / "train.jsonl", ["positive", "negative"]), tmp_path / "model"
    options = ["--arch", architecture, "--task", "polarity", "--lang", "en", "--epochs", 10, "--output", folder]
    options += ["--encoder", write_bert(tmp_path / "bert")] * (architecture not in OVER_WORDS)
    torch.cuda.reset_peak_memory_stats()
    cli("models", "train", *options, "--data", data)
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
    scores = [row["polarity"] for row in lines(cli("models", "predict", data, "--model", folder).stdout)]
    assert sum(scores[::2]) > 3 * sum(scores[1::2])
