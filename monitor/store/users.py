"""Users, their accounts and their consent."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    DateTime,
    Select,
    Table,
    Text,
    and_,
    bindparam,
    case,
    cast,
    delete,
    exists,
    func,
    insert,
    literal,
    or_,
    select,
    type_coerce,
    update,
)

from monitor.clock import LONG_AGO, MAX_LEAP
from monitor.consent import NO_END, Consent, Enrolment, Period
from monitor.errors import InputError
from monitor.sources.post import PLATFORMS, Platform, storable
from monitor.store import case_loads, clock_guard, dialects
from monitor.store.tables import UNRESOLVED, Instant, accounts, alerts, marks, pauses, posts, users
from monitor.store.tables.participants import earlier_consents

DETAILS = ("cohort", "case_worker", "consent_ref", "consent_date", "consent_from", "consent_until")
# Built once, since a roster runs them for each of its rows.
_OWNER = (
    select(users.c.name)
    .join(accounts)
    .where(accounts.c.platform == bindparam("platform"), accounts.c.handle == bindparam("handle"))
)
_HAS_POSTS = select(
    exists().where(
        posts.c.user_id == users.c.id, users.c.name == bindparam("user"), posts.c.platform == bindparam("platform")
    )
)
_NEW_USER, _NEW_ACCOUNT = insert(users).returning(users.c.id), insert(accounts)


def _has_not_ended(now: datetime) -> ColumnElement[bool]:
    """Compare with the SQL form of `clock_guard.get_trusted_time`, so that an unconfirmed leap ends no consent."""
    parsed = cast(func.replace(marks.c.value, "T", " "), DateTime().with_variant(Text, "sqlite"))
    last_run = select(type_coerce(parsed, Instant)).where(marks.c.name == clock_guard.LAST_RUN).scalar_subquery()
    is_suspect = ~last_run.between(now - MAX_LEAP, now + MAX_LEAP)
    return users.c.ends_at > case((is_suspect, last_run), else_=literal(now, Instant))


def consenting(now: datetime) -> ColumnElement[bool]:
    return and_(_has_not_ended(now), users.c.halted.is_(None))


def consent_state(now: datetime) -> ColumnElement[str]:
    return case((users.c.halted.is_not(None), users.c.halted), (_has_not_ended(now), "active"), else_="ended")


def covers(written_at: ColumnElement[datetime]) -> ColumnElement[bool]:
    """The SQL form of `Consent.covers`, for a query that has `users` in its FROM clause."""

    def has_period(table: Table) -> ColumnElement[bool]:
        is_before_end = or_(table.c.ends_at.is_(None), table.c.ends_at > written_at)
        conditions = (table.c.user_id == users.c.id, table.c.starts_at <= written_at, is_before_end)
        return exists().where(*conditions).correlate_except(table)

    in_latest = and_(users.c.starts_at <= written_at, users.c.ends_at > written_at)
    return and_(or_(in_latest, has_period(earlier_consents)), ~has_period(pauses))


def admits(written_at: ColumnElement[datetime]) -> ColumnElement[bool]:
    """The SQL form of `Consent.get_exclusion(written_at) is None`."""
    return and_(users.c.halted.is_(None), covers(written_at))


def matching(
    user: str | None = None, cohort: str | None = None, case_workers: Collection[str] | None = None
) -> list[ColumnElement[bool]]:
    """A filter that is None lets everyone pass."""
    which = [column == value for column, value in ((users.c.name, user), (users.c.cohort, cohort)) if value is not None]
    return which + ([] if case_workers is None else [users.c.case_worker.in_(case_workers)])


def alerted() -> ColumnElement[bool]:
    return exists().where(alerts.c.user_id == users.c.id, UNRESOLVED)


def _enrolments() -> Select[*tuple[Any, ...]]:
    handles = [
        select(accounts.c.handle).where(accounts.c.user_id == users.c.id, accounts.c.platform == platform)
        for platform in PLATFORMS
    ]
    labelled = [handle.scalar_subquery().label(platform) for handle, platform in zip(handles, PLATFORMS, strict=True)]
    return select(users.c.name.label("user"), *labelled, *users.c[DETAILS], users.c.timezone)


def enrolments(connection: Connection, names: Collection[str], *, locked: bool = False) -> dict[str, Enrolment]:
    query = _enrolments().where(users.c.name.in_(names)).order_by(users.c.id)
    rows = connection.execute(query.with_for_update(key_share=True, of=users) if locked else query)
    return {row.user: Enrolment(**row._mapping) for row in rows}


def require(connection: Connection, **names: str | None) -> None:
    """Raise unless the named user or cohort exists."""
    for kind, name in names.items():
        column = users.c.name if kind == "user" else users.c[kind]
        if name is not None and not (
            storable(name) == name and connection.scalar(select(exists().where(column == name)))
        ):
            raise InputError(f"No {kind} is called {name!r}. See `monitor users list --format csv`.")


def enrolment(connection: Connection, name: str) -> Enrolment:
    require(connection, user=name)
    return enrolments(connection, [name])[name]


def _find_owner(connection: Connection, platform: Platform, handle: str | None) -> str | None:
    return connection.scalar(_OWNER, {"platform": platform, "handle": handle}) if handle else None


def find_consenting_user(connection: Connection, name: str, handles: Mapping[Platform, str]) -> str | None:
    """Return the name of a user who has not withdrawn, and who has `name` or one of `handles`."""
    owners = (_find_owner(connection, platform, handle) for platform, handle in handles.items())
    names = [name, *filter(None, owners)]
    query = select(users.c.name).where(users.c.name.in_(names), users.c.halted.is_distinct_from("withdrawn"))
    user: str | None = connection.scalar(query.order_by(users.c.name).limit(1))
    return user


def _check_accounts(connection: Connection, person: Enrolment, before: Enrolment | None) -> list[Platform]:
    """Return the platforms whose handle changes. Raise InputError if one must not."""
    changed = [platform for platform in PLATFORMS if getattr(person, platform) != getattr(before, platform, None)]
    for platform in changed:
        if other := _find_owner(connection, platform, getattr(person, platform)):
            raise InputError(
                f"that {platform} account is enrolled already, for the user {other!r}. Check which is right"
            )
        if getattr(before, platform, None) and connection.scalar(
            _HAS_POSTS, {"user": person.user, "platform": platform}
        ):
            raise InputError(
                f"posts of another {platform} account are stored for this user. Enrol this one as a new user"
            )
    return changed


def _insert_accounts(connection: Connection, user_id: int, person: Enrolment, platforms: list[Platform]) -> None:
    for platform in platforms:
        if handle := getattr(person, platform):
            connection.execute(_NEW_ACCOUNT, {"user_id": user_id, "platform": platform, "handle": handle})


def _build_row(person: Enrolment, period: Period) -> dict[str, Any]:
    details = {name: getattr(person, name) for name in (*DETAILS, "timezone")}
    return details | {"name": person.user, "starts_at": period.starts_at, "ends_at": period.ends_at, "due_at": LONG_AGO}


def insert_user(connection: Connection, person: Enrolment, period: Period) -> int:
    """Return the new id. Raises InputError before it writes anything."""
    platforms = _check_accounts(connection, person, None)
    user_id: int = connection.execute(_NEW_USER, _build_row(person, period)).scalar_one()
    _insert_accounts(connection, user_id, person, platforms)
    return user_id


def update_user(
    connection: Connection, user_id: int, person: Enrolment, before: Enrolment, period: Period, now: datetime
) -> None:
    """Raises InputError before it writes anything."""
    platforms = _check_accounts(connection, person, before)
    connection.execute(update(users).where(users.c.id == user_id), _build_row(person, period))
    if person.case_worker != before.case_worker:
        case_loads.hand_over(connection, select(users.c.id).where(users.c.id == user_id), now)
    if person.consent_from < before.consent_from:
        connection.execute(update(accounts).where(accounts.c.user_id == user_id).values(due_at=None))
    connection.execute(delete(accounts).where(accounts.c.user_id == user_id, accounts.c.platform.in_(platforms)))
    _insert_accounts(connection, user_id, person, platforms)


def get_period(connection: Connection, name: str) -> tuple[int, Period]:
    """Return the user's id and the period of their latest consent."""
    row = connection.execute(select(*users.c["id", "starts_at", "ends_at"]).where(users.c.name == name)).one()
    return row.id, Period(row.starts_at, row.ends_at)


def add_earlier_consent(connection: Connection, user_id: int, consent: Enrolment, period: Period) -> None:
    row = {"user_id": user_id, "consent_date": consent.consent_date, "consent_ref": consent.consent_ref}
    connection.execute(insert(earlier_consents), row | {"starts_at": period.starts_at, "ends_at": period.ends_at})


def list_periods(connection: Connection, user_id: int) -> list[dict[str, Any]]:
    """Return the user's consents and pauses in order of start. An open end is None."""
    rows = [
        {"kind": "pause" if table is pauses else "consent"}
        | {name: row.get(name) for name in ("consent_date", "consent_ref")}
        | {"starts_utc": row.starts_at, "ends_utc": None if row.ends_at == NO_END else row.ends_at}
        for table, key in ((earlier_consents, "user_id"), (users, "id"), (pauses, "user_id"))
        for row in connection.execute(select(table).where(table.c[key] == user_id)).mappings()
    ]
    return sorted(rows, key=itemgetter("starts_utc"))


def handles(connection: Connection) -> Sequence[tuple[Platform, str, int, str]]:
    """Every enrolled account, with its user's id and name."""
    query = select(*accounts.c["platform", "handle", "user_id"], users.c.name).join_from(accounts, users)
    return [(row.platform, row.handle, row.user_id, row.name) for row in connection.execute(query)]


def _select_locked(connection: Connection, user_ids: Collection[int]) -> Select[int]:
    query = select(users.c.id).where(dialects.among(connection, users.c.id, user_ids))
    return query.order_by(users.c.id).with_for_update(key_share=True)


def lock(connection: Connection, user_ids: Collection[int]) -> Sequence[int]:
    """Lock the users until the transaction ends, and return the ids of those that still exist."""
    return connection.scalars(_select_locked(connection, user_ids)).all()


def _get_periods(connection: Connection, table: Table, user_ids: Collection[int]) -> defaultdict[int, list[Period]]:
    query = select(*table.c["user_id", "starts_at", "ends_at"]).order_by(table.c.starts_at)
    periods = defaultdict(list)
    for row in connection.execute(query.where(dialects.among(connection, table.c.user_id, user_ids))):
        periods[row.user_id].append(Period(row.starts_at, row.ends_at or NO_END))
    return periods


def lock_consents(connection: Connection, user_ids: Collection[int]) -> dict[int, Consent]:
    """Lock the users until the transaction ends, and return their consents. An erased user has no entry."""
    query = _select_locked(connection, user_ids).add_columns(*users.c["starts_at", "ends_at", "halted"])
    rows = connection.execute(query).all()
    earlier, paused = (_get_periods(connection, table, user_ids) for table in (earlier_consents, pauses))
    return {
        user_id: Consent((Period(starts_at, ends_at), *earlier[user_id]), (*paused[user_id],), halted)
        for user_id, starts_at, ends_at, halted in rows
    }


def mark_due(
    connection: Connection, *which: ColumnElement[bool], at: datetime | ColumnElement[datetime] = LONG_AGO
) -> None:
    ordered = select(users.c.id).where(*which).order_by(users.c.id).with_for_update(key_share=True)
    connection.execute(update(users).where(users.c.id.in_(ordered)).values(due_at=at))


def mark_one_due(connection: Connection, user_id: int) -> None:
    mark_due(connection, users.c.id == user_id)


def locked_id(connection: Connection, name: str) -> int:
    require(connection, user=name)
    query = select(users.c.id).where(users.c.name == name).with_for_update(key_share=True)
    if (user_id := connection.scalar(query)) is None:
        raise InputError(f"{name!r} was just erased.")
    return int(user_id)
