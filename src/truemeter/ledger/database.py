"""Opens a ledger's database, and gives transactions that hold the right locks. Only this differs by database."""

import os
import threading
import time
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from truemeter.errors import InvalidInput, UnsupportedVersion
from truemeter.ledger import schema
from truemeter.ledger.errors import LedgerUnavailable

_WAIT_SECONDS = 30
_LOCK_SPACES = {"schema": 0x746D00, "attempt": 0x746D01, "tenant": 0x746D02}
# The two settings last for the transaction, so that a writer that is stuck cannot hold the others for ever.
_ADVISORY_LOCK = sa.text(
    "SELECT set_config('lock_timeout', :wait, true), set_config('idle_in_transaction_session_timeout', :wait, true), "
    "pg_advisory_xact_lock(CAST(:space AS integer), CAST(:key AS integer))"
)

_migrating = threading.Lock()  # Alembic keeps its context in a global
_engines: weakref.WeakSet[sa.Engine] = weakref.WeakSet()


class Database:
    def __init__(self, url: str | Path, *, create: bool) -> None:
        self.url = _parse(url)
        self._is_sqlite = self.url.get_backend_name() == "sqlite"
        if self._is_sqlite and not create and not Path(self.url.database or "").is_file():
            raise InvalidInput(f"there is no ledger at {self.url.database}")
        self.engine = _sqlite(self.url) if self._is_sqlite else _postgresql(self.url)
        self._thread = threading.local()
        _engines.add(self.engine)
        try:
            with self.reading() as connection:
                revision = _revision(connection)
            if revision is None and not create:
                raise InvalidInput(f"{self.url.render_as_string()} holds no ledger")
            if revision != schema.REVISION:
                self._migrate()
        except BaseException:
            self.engine.dispose()
            raise

    @property
    def busy(self) -> bool:
        """Whether this thread is in the middle of a write."""
        return getattr(self._thread, "writing", False)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", None) or error).strip().splitlines()[0]
            where = self.url.set(query={}).render_as_string()  # without the password
            raise LedgerUnavailable(f"the ledger at {where} cannot be used: {cause}") from error

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        self._thread.writing = True
        try:
            with self.reading() as connection, connection.begin():
                if self._is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        finally:
            self._thread.writing = False

    def lock(self, connection: sa.Connection, space: Literal["schema", "attempt", "tenant"], name: str) -> None:
        """Hold a name until the transaction ends. An attempt is locked before its tenant, so there is no deadlock.

        SQLite has one writer at a time, and needs nothing more.
        """
        if not self._is_sqlite:
            key = zlib.crc32(name.encode()) - 2**31
            connection.execute(_ADVISORY_LOCK, {"space": _LOCK_SPACES[space], "key": key, "wait": f"{_WAIT_SECONDS}s"})

    def setting(self, name: str, first_value: str) -> str:
        """A value that is fixed the first time it is asked for."""
        query = sa.select(schema.settings.c.value).where(schema.settings.c.name == name)
        with self.reading() as connection:
            value: str | None = connection.scalar(query)
        if value is None:
            with self.writing() as connection:
                self.lock(connection, "schema", "")
                if (value := connection.scalar(query)) is None:
                    connection.execute(schema.settings.insert(), {"name": name, "value": first_value})
        return value or first_value

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", "truemeter.ledger:migrations")
        known = {None, *(script.revision for script in ScriptDirectory.from_config(config).walk_revisions())}
        if self._is_sqlite:
            self._use_wal()
        with _migrating, self.writing() as connection:
            self.lock(connection, "schema", "")
            if (revision := _revision(connection)) not in known:
                raise UnsupportedVersion(f"this ledger has revision {revision}, which is newer: upgrade truemeter")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def _use_wal(self) -> None:
        """SQLite does not wait for its lock on this one statement, which matters when workers start together."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            try:
                with self.reading() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                return
            except LedgerUnavailable as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)


def _parse(url: str | Path) -> sa.URL:
    if not url:
        raise InvalidInput("the ledger needs a file or a URL")  # SQLite would keep it in memory, and lose it
    if isinstance(url, Path) or "://" not in url:
        return sa.URL.create("sqlite", database=str(url))
    try:
        parsed = sa.make_url(url)
    except (ArgumentError, ValueError):
        raise InvalidInput("the ledger's URL is not valid: use sqlite:///FILE or postgresql://...") from None
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() != "sqlite":
        raise InvalidInput(f"the ledger runs on SQLite and PostgreSQL, not on {parsed.get_backend_name()}")
    if parsed.host:
        raise InvalidInput(f"a SQLite URL has three slashes before a relative path: sqlite:///{parsed.host}")
    return parsed.set(drivername="sqlite")


def _sqlite(url: sa.URL) -> sa.Engine:
    # A database in memory lives in one connection.
    pool: dict[str, Any] = {"pool_size": 1, "max_overflow": 0} if url.database in (None, "", ":memory:") else {}
    arguments = {"timeout": _WAIT_SECONDS, "isolation_level": None, "check_same_thread": False}
    try:
        engine = sa.create_engine(url, connect_args=arguments, poolclass=sa.QueuePool, hide_parameters=True, **pool)
    except ValueError as error:
        raise InvalidInput(f"an option in the ledger's URL is not valid: {error}") from None
    # An acknowledged event must survive a power cut too.
    sa.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = FULL"))
    return engine


def _postgresql(url: sa.URL) -> sa.Engine:
    defaults = {"connect_timeout": "10", "tcp_user_timeout": f"{_WAIT_SECONDS * 1000:.0f}"}
    try:
        return sa.create_engine(
            url.update_query_dict({**defaults, **url.query}),
            isolation_level="READ COMMITTED",  # what is read after taking a lock must be current
            pool_pre_ping=True,
            hide_parameters=True,
        )
    except ImportError:
        raise InvalidInput("a PostgreSQL ledger needs psycopg: install truemeter's `postgres` extra") from None


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    return connection.execute(sa.text(f"SELECT version_num FROM {schema.VERSION_TABLE}")).scalar()


def _forget_connections() -> None:
    """A forked worker must not share its parent's."""
    for engine in _engines:
        engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_connections)
