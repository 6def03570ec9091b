"""All that the database holds on one person: to hand it over, and to erase it."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, func, select, update

from monitor.store import staff
from monitor.store import tables as t

SECRET_COLUMNS = {"token", "invitation", "lease", "former", "fingerprint"}
# These hold nothing on any participant. A test fails for a table that is neither here nor in `rows_of`.
IMPERSONAL = {
    t.platforms,
    t.tombstones,
    t.marks,
    t.staff,
    t.sessions,
    t.contacts,
    t.outbox,
    t.models,
    t.serving,
    t.assignments,
}


def rows_of(user_id: int, name: str, alert_ids: Collection[int]) -> dict[Table, ColumnElement[bool]]:
    direct = (
        t.pauses,
        t.accounts,
        t.posts,
        t.queue,
        t.scores,
        t.imports,
        t.assessments,
        t.alerts,
        t.duties,
        t.audit,
        t.earlier_consents,
        t.superseded_values,
        t.assessment_failures,
        t.post_notices,
    )
    return {
        t.users: t.users.c.id == user_id,
        **{table: table.c.user_id == user_id for table in direct},
        **{table: table.c.alert_id.in_(alert_ids) for table in (t.evidence, t.steps, t.exported)},
        t.thresholds: (t.thresholds.c.scope == "user") & (t.thresholds.c.name == name),
    }


def _alert_ids(connection: Connection, user_id: int) -> list[int]:
    return list(connection.scalars(select(t.alerts.c.id).where(t.alerts.c.user_id == user_id)))


def held(connection: Connection, user_id: int, name: str) -> dict[str, list[dict[str, Any]]]:
    """By table, without keys and tokens."""
    found = {}
    for table, which in rows_of(user_id, name, _alert_ids(connection, user_id)).items():
        columns = [column for column in table.c if column.name not in {"user_id", *SECRET_COLUMNS}]
        rows = connection.execute(select(*columns).where(which).order_by(*table.primary_key)).mappings()
        found[table.name] = [dict(row) for row in rows]
    return found


def erase(connection: Connection, user_id: int, name: str) -> list[str]:
    """Audit rows and notices stay, unlinked. Returns the tables in which anything of the person is left."""
    theirs = rows_of(user_id, name, _alert_ids(connection, user_id))
    connection.execute(select(t.users.c.id).where(theirs[t.users]).with_for_update())  # no new row can point to it now
    case_worker = connection.scalar(select(t.users.c.case_worker).where(theirs[t.users]))
    member = next(
        (one.name for one in staff.members(connection) if one.name.casefold() == (case_worker or "").casefold()), None
    )
    connection.execute(update(t.duties).where(theirs[t.duties]), {"case_worker": member or case_worker})
    connection.execute(update(t.audit).where(theirs[t.audit]), dict.fromkeys(("alert", "version", "detail")))
    for table in (t.thresholds, t.users):
        connection.execute(delete(table).where(theirs[table]))
    counts = {table.name: select(func.count()).select_from(table).where(which) for table, which in theirs.items()}
    return [table for table, count in counts.items() if connection.scalar(count)]


def enrolled(connection: Connection, user_ids: Collection[int]) -> set[int]:
    return set(connection.scalars(select(t.users.c.id).where(t.users.c.id.in_(user_ids))))


def showable(connection: Connection, post_rows: Collection[int]) -> set[int]:
    """Those of the posts whose text staff may still see."""
    held = select(t.posts.c.id).join(t.users).where(t.posts.c.id.in_(post_rows), t.posts.c.gone.is_(None))
    return set(connection.scalars(held.where(t.users.c.halted.is_distinct_from("withdrawn"))))
