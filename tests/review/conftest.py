import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import pytest
import sqlalchemy as sa

from hatesift.serve.launch import free_port
from hatesift.serve.review.settings import URL_VARIABLE, ReviewSettings
from hatesift.serve.review.store import Store

_databases = count()


@pytest.fixture(scope="package")
def postgres():
    """The URL of a server of our own, on loopback, that asks for a password."""
    found = shutil.which("pg_ctl") or next(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), None)
    if not found:
        pytest.skip("PostgreSQL is not installed.")
    programs, port = Path(found).resolve().parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="hatesift-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text("s3cret")
        for path in (folder, f"{folder}/password") if user else ():
            shutil.chown(path, user)
        run("initdb", "--no-sync", "-E", "UTF8", "-U", "hatesift", "-A", "password", "--pwfile", "password")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off")
        try:
            yield f"postgresql://hatesift:s3cret@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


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
