"""Who is told of a user's posts that will not be scored, and the acknowledgement of that notice."""

from collections.abc import Iterable

from sqlalchemy import Connection

from monitor.errors import InputError
from monitor.notify import overdue
from monitor.notify.rota import Rota
from monitor.settings import Settings
from monitor.store import audit, post_notices, users
from monitor.store.audit import Actor, Subject
from monitor.store.database import Database
from monitor.store.post_notices import PostNotice
from monitor.store.staff import Member


def list_recipients(rota: Rota, notice: PostNotice, settings: Settings) -> list[Member]:
    """Return the first contact, and one more contact for each same-day timeout that has elapsed.

    An `updated_at` in the future came from a wrong clock, and must not delay the escalation.
    """
    timeout_count = abs(rota.now - notice.updated_at) // overdue.get_acknowledgement_timeout("same-day", settings)
    return rota.chain(notice.case_worker)[: 1 + timeout_count]


def list_visible_notices(connection: Connection, rota: Rota, staff_id: int, settings: Settings) -> list[PostNotice]:
    if not (member := rota.members.get(staff_id)):
        return []
    return [
        notice
        for notice in post_notices.list_unacknowledged(connection)
        if rota.looks_after(member, notice.case_worker) or member in list_recipients(rota, notice, settings)
    ]


def acknowledge_notices(connection: Connection, notices: Iterable[PostNotice], actor: Actor) -> None:
    for notice in notices:
        audit.record(connection, actor, "acknowledged unscored posts", [Subject(notice.user_id)])
        post_notices.acknowledge(connection, notice)


def acknowledge_user_notices(database: Database, user: str, actor: Actor) -> int:
    """Acknowledge all notices of `user`, and return their total post count."""
    with database.write() as connection:
        user_id = users.locked_id(connection, user)
        notices = [notice for notice in post_notices.list_unacknowledged(connection) if notice.user_id == user_id]
        if not notices:
            raise InputError(f"{user!r} has no notice of unscored posts. See `monitor alerts list --notices`.")
        acknowledge_notices(connection, notices, actor)
    return sum(notice.post_count for notice in notices)
