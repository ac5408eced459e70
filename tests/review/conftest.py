from itertools import count

import pytest
import sqlalchemy as sa
from postgres import postgres_server

from hatesift.serve.review.settings import URL_VARIABLE, ReviewSettings
from hatesift.serve.review.store import Store

_databases = count()


@pytest.fixture(scope="package")
def postgres():
    with postgres_server() as url:
        yield url or pytest.skip("PostgreSQL is not installed.")


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path, monkeypatch):
    """An empty database, named by the environment."""
    url = f"sqlite:///{tmp_path}/review.db"
    if request.param == "postgresql":
        server, name = request.getfixturevalue("postgres"), f"review{next(_databases)}"
        engine = sa.create_engine(server.replace(":", "+psycopg:", 1) + "/postgres", poolclass=sa.NullPool)
        with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        url = f"{server}/{name}"
    monkeypatch.setenv(URL_VARIABLE, url)
    return url


@pytest.fixture
def open_store(url):
    stores = []

    def open_store(**settings):
        stores.append(Store(ReviewSettings(store=True, **settings)))
        return stores[-1]

    yield open_store
    for store in stores:
        store.engine.dispose()
