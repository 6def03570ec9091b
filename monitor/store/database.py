"""Opens the database, hands out transactions, and turns the drivers' errors into the product's."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from stat import S_ISVTX

from sqlalchemy import URL, Connection, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from monitor.errors import StoreError
from monitor.settings import Settings
from monitor.store import dialects, schema
from monitor.store.vault import Vault

FILE = "monitor.db"


def is_set_up(settings: Settings) -> bool:
    return bool(settings.database_url) or (settings.home / FILE).exists()


def _url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.home / FILE))
    text = settings.database_url.get_secret_value()
    try:
        url = make_url(text)
    except ArgumentError, ValueError:
        url = None
    # With a second "@" after the user name, part of the password would be taken for the host, and shown.
    if url is None or "@" in (url.host or "") or (url.password is not None and text.split(":", 2)[2].count("@") > 1):
        raise StoreError(
            "MONITOR_DATABASE_URL is not a URL. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
            "with signs in the password percent-encoded."
        )
    return url


def _claim_home(home: Path) -> None:
    """A home that the operator made for the purpose becomes private too. A folder in use for more is left alone."""
    with suppress(FileNotFoundError, PermissionError):
        if {path.name for path in home.iterdir()} <= {
            "monitor.toml",
            "secret.key",
        } and not home.stat().st_mode & S_ISVTX:
            home.chmod(0o700)


def _refuse_unused_database(connection: Connection, name: str | None, default_path: Path) -> None:
    """An empty database beside a full one would monitor nobody, and would let a roster enrol erased people."""
    if not os.path.isfile(default_path) or schema.is_in_use(connection):  # noqa: PTH113 (Path.is_file can raise)
        return
    engine = dialects.connect(URL.create("sqlite", database=str(default_path)))
    try:
        with suppress(DBAPIError), engine.connect() as default_connection:  # an unreadable file may be in use
            if not schema.is_in_use(default_connection):
                return
    finally:
        engine.dispose()
    raise StoreError(
        f"MONITOR_DATABASE_URL names the empty database {name}, but {default_path} holds a service. Unset it to go "
        "on with that service. To start a new one, use another MONITOR_HOME or move that file out of this one."
    )


class Database:
    """An empty database is set up when opened. An older one is migrated only with `upgrade`."""

    def __init__(self, settings: Settings, *, upgrade: bool = False) -> None:
        url = _url(settings)
        self.vault = Vault(settings)
        self.is_file = url.get_backend_name() == "sqlite"
        self.name = url.database if self.is_file else url.set(query={}).render_as_string(hide_password=True)
        try:
            _claim_home(settings.home)
            self.engine = dialects.connect(url)
        except OSError as error:
            raise StoreError(f"Cannot create {self.name}: {error.strerror}. Check MONITOR_HOME.") from error
        try:
            with self.read() as connection:
                if settings.database_url:
                    _refuse_unused_database(connection, self.name, settings.home / FILE)
                current = schema.revision(connection) == schema.HEAD
            if not current:
                with self.write() as connection:
                    schema.migrate(connection, upgrade=upgrade)
        except BaseException:
            self.close()
            raise

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction(write=False)

    def write(self) -> AbstractContextManager[Connection]:
        return self._transaction(write=True)

    def close(self) -> None:
        self.engine.dispose()

    def purge(self, *, rebuild: bool) -> bool:
        with self._errors_named():
            return dialects.purge(self.engine, rebuild=rebuild)

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        with self._errors_named(), self.engine.begin() as connection:
            dialects.begin(connection, write=write)
            yield connection

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, dialects.driver_errors(self.engine)) as error:
            # Lines after the first can quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            check = (
                "the file, its permissions and the free space"
                if self.is_file
                else "the server and MONITOR_DATABASE_URL"
            )
            raise StoreError(f"Cannot use the database {self.name}: {cause}. Check {check}.") from None
