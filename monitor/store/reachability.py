"""Which staff members no message is reaching."""

from sqlalchemy import Connection, exists, select

from monitor.store.tables import outbox


def find_unreachable_staff(connection: Connection) -> set[int]:
    """Return the ids of members with a message that all their channels refused, and no delivery since."""
    other = outbox.alias()
    delivered_since = exists().where(other.c.staff_id == outbox.c.staff_id, other.c.delivered_at >= outbox.c.created_at)
    return set(connection.scalars(select(outbox.c.staff_id).where(outbox.c.problem.is_not(None), ~delivered_since)))
