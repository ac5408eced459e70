"""A PostgreSQL server of the tests' own, on loopback, that asks for a password."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from hatesift.serve.launch import free_port

PASSWORD = "s3cret"


@contextmanager
def postgres_server():
    """Its URL, without a database. None if PostgreSQL is not installed."""
    found = shutil.which("pg_ctl") or next(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), None)
    if not found:
        yield None
        return
    programs, port = Path(found).resolve().parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="hatesift-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, f"{folder}/password") if user else ():
            shutil.chown(path, user)
        run("initdb", "--no-sync", "-E", "UTF8", "-U", "hatesift", "-A", "password", "--pwfile", "password")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off")
        try:
            yield f"postgresql://hatesift:{PASSWORD}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
