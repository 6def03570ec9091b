"""`monitor models`"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from monitor import formats, settings
from monitor.cli import common
from monitor.errors import ModelError
from monitor.models.description import ARCHITECTURES, DEFAULT, LANGUAGES, OUTPUTS, OVER_WORDS

if TYPE_CHECKING:
    from monitor.models.scorer import Scorer
    from monitor.store.database import Database

PATH = click.Path(path_type=Path)
TASK = click.Choice(OUTPUTS, case_sensitive=False)
model_option = click.option("--model", "folder", type=PATH, help="This model alone, in place of those in use.")
ordinary_option = click.option("--ordinary", type=PATH, multiple=True, help="Posts by well people. No label is needed.")


@click.group()
def models() -> None:
    """List, try, train, evaluate and switch models."""


def _database(chosen: settings.Settings) -> Database | None:
    """Trying a model sets up no service."""
    from monitor.store.database import is_set_up

    return common.open_database(chosen) if is_set_up(chosen) else None


def _scorer(chosen: settings.Settings, folder: Path | None) -> Scorer:
    from monitor import scoring
    from monitor.models.scorer import Scorer

    scorer = Scorer(chosen, folder)
    return scoring.follow(scorer, database) if not folder and (database := _database(chosen)) else scorer


def _note_reduction(scorer: Scorer) -> None:
    for failure in scorer.get_failures():
        common.note(f"Detection is reduced: the first stage alone decided for some posts. {failure}")


@contextmanager
def _training_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModelError(f"This needs {error.name}. Install the extra: pip install '.[train]'") from error


@models.command("list")
@common.format_option()
def list_(format_name: str) -> None:
    """List the shipped models, any in the folder `models` of MONITOR_HOME, and any that were put in use."""
    from monitor import switching

    chosen = common.logged_settings()
    with database.read() if (database := _database(chosen)) else nullcontext() as connection:
        records = [
            {"version": one.about.version, "language": one.about.language, "architecture": one.about.architecture}
            | {"outputs": " ".join(one.about.outputs), "megabytes": round(one.size / 1e6, 1)}
            | {"in_use": bool(one.serves), "serves": " ".join(one.serves), "folder": one.folder and str(one.folder)}
            for one in switching.known(connection, chosen.home)
        ]
    common.listing(records, format_name, list(records[0]), ["version", "architecture", "outputs", "serves", "folder"])


@models.command()
@click.argument("file", type=PATH)
@model_option
def predict(file: Path, folder: Path | None) -> None:
    """Score a JSON Lines file of {"text": ...} as the workers would, and store nothing."""
    chosen = common.logged_settings()
    from monitor.models.predict import predict_file

    scorer = _scorer(chosen, folder)
    sys.stdout.writelines(map(formats.json_line, predict_file(file, scorer, chosen.batch_posts, folder)))
    _note_reduction(scorer)


@models.command("fetch")
@click.option("--output", "output_directory", type=PATH, help="Also copy them here, for the setting encoder_directory.")
def fetch_encoders(output_directory: Path | None) -> None:
    """Download the second stage's encoders (0.9 GB) ahead of their first use, and verify them."""
    from monitor.models.encoder_files import fetch_shipped_encoders

    for name, directory in fetch_shipped_encoders(common.logged_settings().encoder_directory, output_directory):
        common.say(f"{name} is in {directory}.")


@models.command()
@click.option("--arch", "architecture", type=click.Choice(ARCHITECTURES, False), default=DEFAULT, show_default=True)
@click.option("--task", type=TASK, help="What the labels say. A folder of data sets needs none.")
@click.option("--lang", "language", type=click.Choice(LANGUAGES, False), required=True)
@click.option("--data", type=PATH, multiple=True, required=True, help="Labelled posts or people, or a folder of sets.")
@ordinary_option
@click.option("--output", type=PATH, required=True, help="A new or empty folder.")
@click.option("--epochs", type=click.IntRange(1, 1000), help="The most to train. The default suits the architecture.")
@click.option("--encoder", help="The BERT or MPNet to start from: a name on huggingface.co, or a folder.")
@click.option("--teacher", "teachers", multiple=True, help="A large encoder to tune and learn from. It needs a GPU.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@common.encoding_option
def train(**given: Any) -> None:
    """Train a model on posts with a text and a label. If it is interrupted, the same command resumes it.

    Example: monitor models train --task suicide --lang en --data posts.csv --ordinary well.jsonl --output my-model
    """
    sets, architecture = any(path.is_dir() for path in given["data"]), given["architecture"]
    if all(path.exists() for path in given["data"]) and sets == bool(given["task"]):
        raise click.UsageError("Give --task with files, and leave it out with a folder of data sets.")
    if sets and (architecture != DEFAULT or len(given["data"]) > 1 or given["ordinary"] or given["teachers"]):
        raise click.UsageError(
            f"A folder of data sets trains a cascade of {DEFAULT}, with no other posts or --teacher."
        )
    if given["teachers"] and architecture != DEFAULT:
        raise click.UsageError(f"Only {DEFAULT} learns from a --teacher.")
    if given["encoder"] and architecture in OVER_WORDS:
        raise click.UsageError(f"{architecture} learns its own word vectors. Leave out --encoder.")
    if given["ordinary"] and given["task"] in ("emotion", "polarity"):
        raise click.UsageError("Only suicide and depression are calibrated against --ordinary posts.")
    chosen = common.logged_settings()
    with _training_extra():
        from monitor import switching
        from monitor.training.course import Job
        from monitor.training.train import run
    with common.progress_bar("Training") as advance:
        trained = run(Job(**given), chosen, lambda done: advance(done, 1))
    common.say(f"Saved {trained.version} ({architecture}) in {given['output']}. Its figures are in README.md there.")
    if problem := switching.unfit(trained):
        common.note(f"It cannot be put in use: {problem}.")


@models.command()
@click.option("--task", type=TASK, help="What the labels say. By default, the only output of --model.")
@click.option("--data", type=PATH, multiple=True, required=True, help="Labelled posts or people, as for training.")
@ordinary_option
@model_option
@click.option("--output", type=PATH, default="evaluation", show_default=True, help="The folder for the plots.")
@common.format_option()
@common.encoding_option
def evaluate(
    task: str | None,
    data: tuple[Path, ...],
    ordinary: tuple[Path, ...],
    folder: Path | None,
    output: Path,
    format_name: str,
    encoding: str,
) -> None:
    """Measure a model on labelled posts that it was not trained on, with 95% intervals, and draw its curves.

    Example: monitor models evaluate --task suicide --data test.csv --model my-model
    """
    chosen = common.logged_settings()
    with _training_extra():
        from monitor.evaluation import run
    with common.progress_bar("Scoring") as advance:
        trial = run.score(scorer := _scorer(chosen, folder), task, data, ordinary, encoding, advance)
    _note_reduction(scorer)
    notes, figures = run.measure(trial, output)
    records = [asdict(figure) for figure in figures]
    common.listing(records, format_name, list(records[0]))
    for note in notes:
        common.note(note)


@models.command()
@click.argument("model")
def use(model: str) -> None:
    """Put a model in use for the outputs that it declares. MODEL is a folder, a version, or `shipped`.

    Workers take it up while they run, and score each user's window again in the background.
    """
    from monitor import switching

    chosen = common.logged_settings()
    for about, changed in switching.use(common.open_database(chosen), chosen, model, common.actor()):
        gives = f"{', '.join(about.outputs)} for {about.language} posts"
        if changed:
            common.say(f"{about.version} now gives {gives}. Recent posts keep their scores until it has read them too.")
            for risk, fit in about.calibration.items():
                if fit.false_flag_rate and fit.recall:
                    common.say(f"At a score of 0.5, it caught {fit.recall:.0%} of its held-out posts of {risk}.")
        else:
            common.say(f"{about.version} already gives {gives}.")
