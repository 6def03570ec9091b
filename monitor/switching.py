"""Puts a model in use. Workers take it up with their next batch, and assessment queues each user's window again."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import structlog
from sqlalchemy import Connection

from monitor import scoring
from monitor.errors import ModelError
from monitor.models import description
from monitor.models.description import LANGUAGES, OUTPUTS, SHIPPED, Calibration, Description, describe, describe_shipped
from monitor.models.lineup import Files, Lineup
from monitor.risk.rules import RISK_DEFINITIONS
from monitor.settings import Settings
from monitor.store import audit, dialects, queue, serving, users
from monitor.store.audit import Actor
from monitor.store.database import Database

ALL_SHIPPED = "shipped"
LEAST_RECALL = 0.25  # a model below it would all but switch alerts off
MAX_BYTES = 500_000_000  # a database row holds no more, once it is sent as text

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Listed:
    about: Description
    serves: list[str]
    size: int
    folder: Path | None  # None for the copy in the database


def _serves(about: Description, lineup: Lineup, shipped: bool) -> list[str]:
    version = None if shipped else about.version
    return [output for output in about.outputs if lineup.get_version(about.language, output) == version]


def known(connection: Connection | None, home: Path) -> Iterator[Listed]:
    """The shipped models, those in the home's folder `models`, and those that were ever in use."""
    lineup, seen = serving.lineup(connection) if connection else Lineup(), set()
    own = sorted(path.parent for path in (home / "models").glob(f"[!.]*/{description.FILE}"))
    for folder in [*(SHIPPED / language for language in LANGUAGES), *own]:
        try:
            seen.add((about := describe(folder)).version)
        except ModelError as error:
            log.warning("model_folder_passed_over", cause=str(error))
            continue
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        yield Listed(about, _serves(about, lineup, folder not in own), size, folder)
    for text, size in serving.kept(connection) if connection else ():
        if (about := Description.model_validate_json(text)).version not in seen:
            yield Listed(about, _serves(about, lineup, False), size, None)


def _find(database: Database, settings: Settings, name: str) -> Files:
    if Path(name).exists():
        return description.read(Path(name))
    with database.read() as connection:
        for listed in known(connection, settings.home):
            if listed.about.version == name:
                return description.read(listed.folder) if listed.folder else serving.files(connection, name)
    raise ModelError(f"{name} is neither a folder nor a version. See `monitor models list`.")


def unfit(about: Description) -> str | None:
    """Why the model must not raise alerts, if it must not."""
    if about.second_stage:
        return "it is a cascade, which serves only as a shipped model. Install it with `make models`"
    for risk in (definition.column for definition in RISK_DEFINITIONS.values() if definition.column in about.outputs):
        calibration = about.calibration.get(risk, Calibration())
        if calibration.recall is not None and calibration.recall < LEAST_RECALL:
            return (
                f"it catches {calibration.recall:.0%} of its held-out posts of {risk}, and {LEAST_RECALL:.0%} is the "
                "least. Check the labels, or train on more posts"
            )
        if not calibration.false_flag_rate:
            return (
                f"it was never calibrated against ordinary posts, so no threshold for {risk} fits it. "
                "Train it with --ordinary FILE"
            )
    return None


def _vet(files: Files, name: str, settings: Settings) -> Description:
    about = description.verified(files, name)
    if problem := unfit(about):
        raise ModelError(f"{name} cannot be put in use: {problem}.")
    if unknown := set(about.outputs) - set(OUTPUTS):
        raise ModelError(f"{name} has the output {min(unknown)!r}, which is none of {', '.join(OUTPUTS)}.")
    if len(files.weights) > MAX_BYTES:
        raise ModelError(f"The weights of {name} are over the limit of {MAX_BYTES // 10**6} MB.")
    from monitor.models.scorer import Scorer

    scorer = Scorer(settings)
    scorer.follow(Lineup(0, {(about.language, output): about.version for output in about.outputs}), lambda _: files)
    scoring.check(scorer.score)
    return about


def use(database: Database, settings: Settings, name: str, actor: Actor) -> list[tuple[Description, bool]]:
    """`name` is a folder, a version or ALL_SHIPPED. Returns each model, and whether it was not in use yet."""
    shipped, files = describe_shipped(), None
    chosen = shipped if name == ALL_SHIPPED else [about for about in shipped if about.version == name]
    if not chosen:
        chosen = [_vet(files := _find(database, settings, name), name, settings)]
    results = []
    with database.write() as connection:
        dialects.lock_administration(connection)
        for about in chosen:
            version, outputs = (None, OUTPUTS) if about in shipped else (about.version, tuple(about.outputs))
            before = serving.lineup(connection).versions
            if changed := any(before.get((about.language, output)) != version for output in outputs):
                if version and files:
                    serving.keep(connection, version, files)
                serving.switch(connection, about.language, outputs, version)
                users.mark_due(connection)
                queue.retry_quarantined(connection, actor.at)  # the fault may have been the last model's
                audit.record(connection, actor, "put a model in use", detail=about.version)
            results.append((about, changed))
    return results
