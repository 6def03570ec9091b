"""The operator's thresholds and fusion settings."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select, true

from monitor.risk.rules import Override, Risk, Scope
from monitor.store import dialects
from monitor.store.tables import thresholds, users
from monitor.store.users import mark_due


def overrides(connection: Connection, user_names: Collection[str] | None = None) -> list[Override]:
    """With `user_names`, other users' overrides are left out."""
    query = select(thresholds).order_by(*thresholds.primary_key)
    if user_names is not None:
        query = query.where((thresholds.c.scope != "user") | thresholds.c.name.in_(user_names))
    return [Override(*row) for row in connection.execute(query)]


def change(
    connection: Connection,
    scope: Scope,
    name: str,
    risk: Risk,
    values: Mapping[str, Any],
    excuse: tuple[str | None, datetime | None] = (None, None),
) -> bool:
    """Set the given settings, or unset those given as None. `excuse` is a reason and an end. Returns whether anything
    changed."""
    dialects.lock_administration(connection)
    this = (thresholds.c.scope == scope, thresholds.c.name == name, thresholds.c.risk == risk)
    row = connection.execute(select(*thresholds.c["settings", "reason", "ends_at"]).where(*this)).first()
    before, *excused = row or ({}, None, None)
    after = {key: value for key, value in {**before, **values}.items() if value is not None}
    if (after, list(excuse)) == (before, excused):
        return False
    mark_due(connection, {"default": true(), "cohort": users.c.cohort == name, "user": users.c.name == name}[scope])
    connection.execute(delete(thresholds).where(*this))
    if after:
        where = {"scope": scope, "name": name, "risk": risk}
        connection.execute(insert(thresholds), where | {"settings": after, "reason": excuse[0], "ends_at": excuse[1]})
    return True


def list_expired(connection: Connection, now: datetime) -> list[Override]:
    """Return the overrides whose exception has ended."""
    return [Override(*row) for row in connection.execute(select(thresholds).where(thresholds.c.ends_at <= now))]
