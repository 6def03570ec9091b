"""The operator's models, which of them are in use, and the posts that an earlier model scored."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Select, and_, delete, exists, false, func, insert, literal, or_, select, update

from monitor.clock import MAX_SKEW
from monitor.models.lineup import Files, Lineup
from monitor.risk.rules import Risk
from monitor.store import dialects
from monitor.store import users as user_store
from monitor.store.queue import consented, quarantined
from monitor.store.tables import REDUCED, alerts, models, posts, queue, scores, serving, users

_ENTRY = (*scores.c["post", "user_id", "created_at"], func.length(posts.c.text), literal(0), false())


def lineup(connection: Connection) -> Lineup:
    rows = connection.execute(select(serving)).all()
    versions = {(row.language, row.output): row.version for row in rows if row.version}
    return Lineup(max((row.switch for row in rows), default=0), versions)


def kept(connection: Connection) -> list[tuple[str, int]]:
    """Each model's description and size."""
    size = func.length(models.c.tokenizer) + func.length(models.c.weights)
    return [
        (text, size) for text, size in connection.execute(select(models.c.description, size).order_by(models.c.version))
    ]


def files(connection: Connection, version: str) -> Files:
    query = select(*models.c["description", "tokenizer", "weights"]).where(models.c.version == version)
    return Files(*connection.execute(query).one())


def keep(connection: Connection, version: str, model: Files) -> None:
    dialects.insert_new(connection, models, [{"version": version} | vars(model)])


def switch(connection: Connection, language: str, outputs: Collection[str], version: str | None) -> None:
    """None is the shipped model. The caller holds the administration lock."""
    number = lineup(connection).switch + 1
    connection.execute(delete(serving).where(serving.c.language == language, serving.c.output.in_(outputs)))
    rows = [{"language": language, "output": output, "version": version, "switch": number} for output in outputs]
    connection.execute(insert(serving), rows)


def _queue_again(connection: Connection, entries: Select[*tuple[Any, ...]]) -> None:
    unqueued = entries.where(~exists().where(queue.c.post == scores.c.post))
    columns = ["post", "user_id", "created_at", "characters", "attempts", "fresh"]
    connection.execute(insert(queue).from_select(columns, unqueued))


def queue_outdated(connection: Connection, window_days: Mapping[int, int], now: datetime) -> None:
    """Queue again what was scored before the last switch in its language, for users whom the caller has locked.

    Every stored score makes its user due, so this also catches a batch that was in flight during the switch.
    """
    last = connection.execute(select(serving.c.language, func.max(serving.c.switch)).group_by(serving.c.language)).all()
    if not last:
        return
    # A post that no model reads well names no language, though one of them scored it.
    read_in = {"en": scores.c.language != "zh", "zh": scores.c.language != "en"}
    outdated = or_(*(and_(read_in[language], scores.c.switch < number) for language, number in last))
    entries = select(*_ENTRY).join_from(scores, posts).where(posts.c.gone.is_(None), outdated)
    users_by_days = defaultdict(list)
    for user_id, days in window_days.items():
        users_by_days[days].append(user_id)
    for days, user_ids in users_by_days.items():
        in_window = scores.c.created_at >= now - timedelta(days=days)
        _queue_again(connection, entries.where(scores.c.user_id.in_(user_ids), in_window))
    # A mean over two models' scores can cross a threshold that neither model's would. So once a user has a new score,
    # the rest count as unscored: they go ahead of other users' old posts, and a depression alert waits for them.
    newest = max(number for _, number in last)
    begun = select(scores.c.user_id).where(scores.c.user_id.in_(window_days), scores.c.switch >= newest)
    connection.execute(update(queue).where(queue.c.user_id.in_(begun), ~queue.c.fresh).values(fresh=True))


def has_scores_without(connection: Connection, versions: Collection[str]) -> bool:
    """Return whether any score names a model version, such as "en-2ab1182f2173", and none of `versions`."""
    is_outdated = (scores.c.model.like("__-%"), *(~scores.c.model.contains(version) for version in versions))
    return bool(connection.scalar(select(exists().where(*is_outdated))))


def _select_reduced(*columns: Any) -> Select[*tuple[Any, ...]]:
    """Select from the scores that lack the second stage, where the post can still be scored."""
    joined = select(*columns).select_from(scores).join(posts).join(users, users.c.id == scores.c.user_id)
    return joined.where(REDUCED, posts.c.gone.is_(None), user_store.admits(scores.c.created_at))


def count_reduced(connection: Connection) -> int:
    return connection.scalar(_select_reduced(func.count())) or 0


def queue_reduced(connection: Connection) -> int:
    """Queue the posts whose scores lack the second stage, behind all new posts. Return the count of their users."""
    user_ids = connection.scalars(_select_reduced(scores.c.user_id).distinct()).all()
    user_store.lock(connection, user_ids)
    _queue_again(connection, _select_reduced(*_ENTRY).where(dialects.among(connection, scores.c.user_id, user_ids)))
    return len(user_ids)


def only_scored_again(
    connection: Connection, user_id: int, risk: Risk, post_rows: Collection[int], now: datetime
) -> bool:
    """Whether all that is new in these posts, since an alert was last resolved, is the model that read them.

    A `resolved_at` in the future came from a wrong clock and is ignored, because new posts would predate it.
    """
    theirs = (alerts.c.user_id == user_id, alerts.c.risk == risk, alerts.c.resolved_at <= now + MAX_SKEW)
    resolved = select(func.max(alerts.c.resolved_at)).where(*theirs).scalar_subquery()
    old = (scores.c.user_id == user_id, scores.c.switch > 0, posts.c.revision == 1, posts.c.stored_at <= resolved)
    return set(post_rows) <= set(connection.scalars(select(posts.c.id).join(scores).where(*old)))


def outdated_posts(connection: Connection, now: datetime) -> int:
    waiting = select(func.count()).select_from(queue).join(scores, scores.c.post == queue.c.post)
    return connection.scalar(waiting.where(consented(), ~quarantined(now))) or 0
