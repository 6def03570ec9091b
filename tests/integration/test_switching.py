"""Each architecture from training to the workers' code, and switching models under a running service."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import pytest
from click.testing import CliRunner
from lessons import invented, write_lines, write_rows
from support import WORRYING, Clinic, lines, spelled_out

from monitor import scoring, switching
from monitor.cli import main
from monitor.errors import ModelError
from monitor.models.description import FILE, OVER_WORDS, WEIGHTS, describe
from monitor.operation import health
from monitor.scoring import load_scorer
from monitor.settings import Settings
from monitor.store import serving, tables, users
from monitor.store.database import Database

STORM, MEADOW = "green tea storm today slowly", "green tea meadow today slowly"


def use(clinic, name):
    return switching.use(clinic.database, clinic.settings, str(name), clinic.actor())


@pytest.mark.parametrize(
    ("architecture", "labels", "epochs"),
    [
        ("pgcapsnet", ["positive", "negative"], 4),
        ("multiscale-capsnet", ["positive", "negative"], 2),
        ("bilstm-capsnet", ["happiness", "fear", "sadness"], 8),
        ("bert-mrn", ["positive", "negative"], 8),
    ],
)
def test_a_published_architecture_learns_and_is_served(cli, home, encoder, tmp_path, architecture, labels, epochs):
    task, folder = "emotion" if len(labels) > 2 else "polarity", tmp_path / "model"
    options = ["--arch", architecture, "--task", task, "--lang", "en", "--epochs", epochs, "--output", folder]
    options += ["--encoder", encoder] * (architecture not in OVER_WORDS)
    cli("models", "train", *options, "--data", write_rows(tmp_path / "train.jsonl", labels, 120))
    cli("models", "use", folder)
    shutil.rmtree(folder)  # workers elsewhere never see it
    with closing(Database(settings := Settings(home=home))) as database:
        (clinic := Clinic(database, settings)).enrol()
        clinic.ingest(*(row["text"] for row in invented(labels, 12, seed=1)), WORRYING)
        clinic.score(load_scorer(settings, database))
        *scores, worrying = clinic.rows(tables.scores)
    if task == "emotion":
        assert [score.emotion for score in scores] == ["joy", "fear", "sadness"] * 4
    else:
        assert min(score.polarity for score in scores[::2]) > max(score.polarity for score in scores[1::2])
    assert worrying.suicide > 0.5  # the shipped model still gives the rest
    assert worrying.model.count("en-") == 2


@pytest.fixture(scope="module")
def storms(encoder, tmp_path_factory):
    """A calibrated model to which storms are suicidal."""
    folder = tmp_path_factory.mktemp("storms")
    data = write_rows(folder / "posts.jsonl", ["suicide", "none"])
    ordinary = write_lines(folder / "well.jsonl", [{"text": row["text"]} for row in invented("ab", 4400, 2)][1::2])
    options = ["--task", "suicide", "--lang", "en", "--data", data, "--ordinary", ordinary, "--encoder", encoder]
    result = CliRunner().invoke(
        main,
        ["models", "train", *map(str, options), "--output", str(folder / "model")],
        env={"MONITOR_HOME": str(folder / "home")},
    )
    assert result.exit_code == 0, result.output
    return folder / "model"


def test_a_switch_scores_the_window_again_with_no_gap(clinic, storms):
    clinic.enrol("ash")
    clinic.enrol("elm")
    clinic.ingest(
        f"{WORRYING} {STORM}", clinic.post(STORM, "elm"), clinic.post(STORM, "elm", days=40), "今天去公园散步"
    )
    score = load_scorer(clinic.settings, clinic.database)
    clinic.score(score)
    resolved = [alert.id for alert in clinic.assess()]
    for alert in resolved:
        clinic.act(alert, "referred")
    before, in_flight = clinic.rows(tables.scores), clinic.post(MEADOW)

    def switching_meanwhile(texts):
        scores = score(texts)
        assert use(clinic, storms)[0][1]
        return scores

    clinic.ingest(in_flight)
    scoring.score_batch(clinic.database, switching_meanwhile, clinic.settings, clinic.clock)
    clinic.assess()
    assert clinic.rows(tables.scores)[:4] == before
    assert (clinic.user("ash").posts_pending, len(clinic.rows(tables.queue))) == (0, 3)
    checks = {check.check: check for check in health.checks(clinic.database, clinic.settings, clinic.now)}
    assert f"{describe(storms).version} for suicide" in checks["models"].detail
    assert "3 posts to score again" in checks["models"].detail

    clinic.ingest(clinic.post(MEADOW, days=20))
    first = clinic.lease(1)
    assert first.posts[0].created_at == clinic.ago(days=20)  # an old post with no score beats newer ones that have one
    clinic.complete(first)
    for _ in range(2):
        clinic.score(score)
        found = clinic.assess()
    assert [(alert.user, alert.risk) for alert in found if alert.id not in resolved] == [("elm", "suicide")]
    switched = [describe(storms).version in row.model for row in clinic.rows(tables.scores)]
    assert switched == [True, True, False, False, True, True]
    assert not clinic.rows(tables.queue)

    assert not use(clinic, describe(storms).version)[0][1]
    assert [changed for _, changed in use(clinic, "shipped")] == [True, False]
    clinic.assess()
    clinic.score(score)
    assert [row.suicide for row in clinic.rows(tables.scores)[:4]] == pytest.approx(
        [r.suicide for r in before], abs=0.02
    )


def test_the_models_in_use_are_listed_and_predict(cli, storms, tmp_path):
    assert "now gives suicide for en posts" in cli("models", "use", storms).stdout
    listed = lines(cli("models", "list", "--format", "jsonl").stdout)
    assert [one["serves"] for one in listed] == [
        "self_harm depression emotion",
        "suicide acute self_harm depression emotion",
        "suicide",
    ]
    texts = write_lines(tmp_path / "texts.jsonl", [{"text": STORM}, {"text": MEADOW}])
    predicted = lines(cli("models", "predict", texts).stdout)
    assert [row["suicide"] > 0.5 for row in predicted] == [True, False]
    assert [(row["acute"], row["priority"]) for row in predicted] == [(None, "urgent"), (None, None)]


def _edit(folder, **changes):
    about = json.loads((folder / FILE).read_text())
    (folder / FILE).write_text(json.dumps(about | {key: change(about[key]) for key, change in changes.items()}))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / WEIGHTS).write_bytes(b"cut"), "damaged"),
        (lambda folder: (folder / WEIGHTS).unlink(), "Cannot read"),
        (lambda folder: (folder / FILE).write_text("{"), "damaged or from a newer release"),
        (lambda folder: _edit(folder, calibration=lambda _: {}), "damaged"),
        (lambda folder: _edit(folder, encoder=lambda shape: shape | {"heads": 4}), "damaged"),
        (shutil.rmtree, "neither a folder nor a version"),
    ],
)
def test_a_damaged_model_does_not_take_over(ward, storms, tmp_path, damage, cause):
    damage(folder := shutil.copytree(storms, tmp_path / "copy"))
    with pytest.raises(ModelError, match=cause):
        use(ward, folder)
    assert not ward.rows(tables.serving)


def test_an_uncalibrated_risk_model_does_not_take_over(cli, encoder, tmp_path):
    data, folder = write_rows(tmp_path / "train.jsonl", ["depression", "none"]), tmp_path / "model"
    train = ["models", "train", "--task", "depression", "--lang", "en", "--data", data, "--encoder", encoder]
    assert "needs 2,000 ordinary posts" in cli(*train, "--ordinary", data, "--output", folder, code=1).stderr
    cli(*train, "--output", folder, "--epochs", 1)
    assert "never calibrated against ordinary posts" in cli("models", "use", folder, code=1).stderr


def test_a_model_that_catches_too_little_does_not_take_over(storms):
    about = describe(storms)
    assert (about.calibration["suicide"].recall, switching.unfit(about)) == (1, None)
    deaf = {"suicide": about.calibration["suicide"].model_copy(update={"recall": 0.1})}
    assert "catches 10%" in switching.unfit(about.model_copy(update={"calibration": deaf}))


def switch_to_second_values(clinic):
    """Returns a scorer that reads "d=0.1 | d=0.9" as its second half."""
    with clinic.database.write() as connection:
        serving.switch(connection, "en", ["depression"], None)
        users.mark_due(connection)
    clinic.assess()
    return lambda texts: [replace(score, switch=1) for score in spelled_out([t.partition("|")[2] for t in texts])]


def first_values(texts):
    return spelled_out([text.partition("|")[0] for text in texts])


def test_scores_of_two_models_together_open_no_depression_alert(clinic):
    clinic.enrol()
    clinic.ingest(*(clinic.post("d=0 | d=0.6" if n < 4 else f"d={0.6 * (n > 7)} | d=0", days=n + 1) for n in range(12)))
    clinic.score(first_values)
    second, settings = switch_to_second_values(clinic), clinic.settings.model_copy(update={"batch_posts": 4})
    batches = 0
    while scoring.score_batch(clinic.database, second, settings, clinic.clock):
        batches += 1
        assert clinic.assess() == []
    assert batches == 3


def test_a_resolved_depression_returns_only_with_a_new_post(clinic):
    clinic.enrol()
    clinic.ingest(*["d=0.6 | d=0.6"] * 5, *["d=0.2 | d=0.4"] * 5)
    clinic.score(first_values)
    clinic.act(clinic.assess()[0].id, "false alarm")
    clinic.score(second := switch_to_second_values(clinic))
    assert len(clinic.assess()) == 1
    clinic.wait(hours=1)
    clinic.ingest("| d=0.4")
    clinic.score(second)
    assert len(clinic.assess()) == 2
