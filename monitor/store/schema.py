"""Which migration the database is at, and running the others. Alembic is imported only when there is work for it."""

from importlib.resources import files

from sqlalchemy import Connection, exists, inspect, select, table, text

from monitor.errors import StoreError
from monitor.store import dialects

HEAD = "0008"


def revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return found


def is_in_use(connection: Connection) -> bool:
    """Return whether anyone was ever enrolled or added to the staff, at any revision of the schema."""
    names = {"users", "staff", "tombstones"} & set(inspect(connection).get_table_names())
    return any(connection.scalar(select(exists().select_from(table(name)))) for name in names)


def migrate(connection: Connection, *, upgrade: bool) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("monitor.migrations")).replace("%", "%%"))
    dialects.lock_administration(connection)
    found = revision(connection)
    if found not in {None, *(script.revision for script in ScriptDirectory.from_config(config).walk_revisions())}:
        raise StoreError(f"The database (schema {found}) is from a newer release or another program. Upgrade monitor.")
    if found not in (None, HEAD) and not upgrade:
        raise StoreError("The database is from an older release. Back it up, then run `monitor db upgrade`.")
    command.upgrade(config, "head")
