"""The metadata, column types and foreign keys that all tables share."""

from datetime import UTC, datetime

from sqlalchemy import (
    BigInteger,
    Column,
    DateTime,
    Dialect,
    ForeignKey,
    Integer,
    MetaData,
    TypeDecorator,
)


class Instant(TypeDecorator[datetime]):
    """An aware time. It is stored as UTC without a zone, so no server or session setting can shift it."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


BigId = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def create_user_column(*, primary_key: bool = False) -> Column[int]:
    return Column("user_id", ForeignKey("users.id", ondelete="CASCADE"), nullable=False, primary_key=primary_key)


def create_alert_column(*, primary_key: bool = False) -> Column[int]:
    return Column("alert_id", ForeignKey("alerts.id", ondelete="CASCADE"), nullable=False, primary_key=primary_key)


def create_staff_column(*, primary_key: bool = False) -> Column[int]:
    return Column("staff_id", ForeignKey("staff.id", ondelete="CASCADE"), nullable=False, primary_key=primary_key)


def create_post_column() -> Column[int]:
    return Column("post", BigId, ForeignKey("posts.id", ondelete="CASCADE"), primary_key=True)
