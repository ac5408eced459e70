"""The store's tables, and opening the database that holds them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from pydantic_core import to_json

from hatesift.core.environment import home
from hatesift.core.errors import HatesiftError, InputError
from hatesift.serve.review.settings import URL_VARIABLE

# The names leave room for others' tables, such as MLflow's, in the same database.
VERSION_TABLE = "review_version"
_MIGRATION_LOCK = 0x68617465
# Without these, a PostgreSQL server that vanished would hold a thread for hours.
_NOT_FOR_EVER = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_JSON = sa.JSON(none_as_null=True)

# Whatever a client wrote is held as JSON, since PostgreSQL's text cannot hold a NUL.
schema = sa.MetaData()
cases = sa.Table(
    "review_cases",
    schema,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("state", sa.String(16), nullable=False),
    sa.Column("reason", sa.String(16), nullable=False),
    sa.Column("post", _JSON, nullable=False),
    sa.Column("media", _JSON, nullable=False),
    sa.Column("verdict", _JSON, nullable=False),
    sa.Column("harm", sa.Double),
    # The queue's order: the distance of `harm` from one half, or -1 for an appeal.
    sa.Column("certainty", sa.Double, nullable=False),
    sa.Column("appeal", _JSON),
    sa.Column("suggested", _JSON),
    sa.Column("correction", _JSON),
    sa.Column("labels", _JSON),
    sa.Column("words", sa.String(32), nullable=False),
    sa.Column("pictures", _JSON, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False, index=True),
    sa.Index("ix_review_cases_queue", "state", "certainty", "created_at"),
)


def _case_id() -> sa.Column[str]:
    return sa.Column("case_id", sa.String(32), sa.ForeignKey(cases.c.id, ondelete="CASCADE"), primary_key=True)


media = sa.Table(
    "review_media",
    schema,
    _case_id(),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
post_ids = sa.Table(
    "review_post_ids",
    schema,
    _case_id(),
    sa.Column("digest", sa.String(64), primary_key=True, index=True),
    sa.Column("post_id", _JSON, nullable=False),
)
# The corrections in force, as gateways hold them in memory.
rules = sa.Table(
    "review_rules",
    schema,
    _case_id(),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    sa.Column("words", sa.String(32), nullable=False),
    sa.Column("looks", sa.LargeBinary, nullable=False),
    sa.Column("decision", sa.String(16), nullable=False),
)
# One row, which counts changes to the rules. Its lock makes them commit in the order of their revisions.
clock = sa.Table(
    "review_clock",
    schema,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("removals", sa.BigInteger, nullable=False),
)


class StoreDown(HatesiftError):
    """The database did not do as asked."""


@contextmanager
def transaction(engine: sa.Engine) -> Iterator[sa.Connection]:
    try:
        with engine.begin() as connection:
            yield connection
    except sa.exc.SQLAlchemyError as error:
        # A database's own message may quote a row.
        cause = getattr(error, "orig", error)
        name = getattr(cause, "sqlite_errorname", type(cause).__name__)
        raise StoreDown(f"The review store failed ({name}).") from None


def open_database(given: str | None, *, create: bool) -> sa.Engine:
    """Connects, and brings the tables up to date."""
    url = _parsed(given or os.environ.get(URL_VARIABLE))
    options: dict[str, Any] = {"connect_args": _NOT_FOR_EVER, "pool_pre_ping": True}
    try:
        if url.get_backend_name() == "sqlite":
            options = {"connect_args": {"timeout": 30}}
            _private_file(Path(str(url.database)), create)
        engine = sa.create_engine(url, hide_parameters=True, json_serializer=_as_json, **options)
        if engine.name == "sqlite":
            sa.event.listen(engine, "connect", _configure_sqlite)
        _migrate(engine)
    except ImportError:
        raise InputError("A review store in PostgreSQL needs its driver: pip install 'hatesift[postgres]'.") from None
    except CommandError:
        raise InputError("The review store was made by a newer hatesift. Upgrade this one.") from None
    except (OSError, sa.exc.SQLAlchemyError) as error:
        cause = " ".join(str(getattr(error, "orig", error)).split())
        raise InputError(f"The review store cannot be opened: {cause}") from None
    return engine


def _parsed(text: str | None) -> sa.URL:
    """No message repeats the URL, which may hold a password."""
    if not text:
        return sa.URL.create("sqlite", database=str(home() / "review.db"))
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        url = None
    if url and url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    if url and url.get_backend_name() in ("postgres", "postgresql") and text.count("@") <= 1:
        return url.set(drivername="postgresql+psycopg")
    raise InputError(
        "The review store's URL should be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE, "
        "with any other @ written as %40."
    )


def _private_file(path: Path, create: bool) -> None:
    if path.exists():
        return
    if not create:
        raise InputError(f"There is no review store at {path}. `hatesift serve review.store=true` starts one.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)


def _as_json(value: Any) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def _configure_sqlite(connection: Any, _: Any) -> None:
    # Readers never wait, a commit is on the disk when it returns, and what is deleted is overwritten.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _migrate(engine: sa.Engine) -> None:
    with engine.begin() as connection:
        # Several gateways may start at once.
        lock = "BEGIN IMMEDIATE" if engine.name == "sqlite" else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
        connection.exec_driver_sql(lock)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        command.upgrade(config, "head")
