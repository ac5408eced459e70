"""A PostgreSQL server of the tests' own that asks for a password."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from served import until

from hatesift.serve.launch import free_port

PASSWORD = "s3cret"


@contextmanager
def postgres_server(host="127.0.0.1"):
    """Its URL, without a database. None if PostgreSQL is not installed."""
    found = shutil.which("pg_ctl") or next(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), None)
    if not found:
        yield None
        return
    programs, port = Path(found).resolve().parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="hatesift-postgres-") as folder:
        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, f"{folder}/password") if user else ():
            shutil.chown(path, user)
        quietly = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        options = ["--no-sync", "-E", "UTF8", "-U", "hatesift", "-A", "password", "--pwfile", "password"]
        subprocess.run([programs / "initdb", "data", *options], check=True, **quietly)
        Path(folder, "data/pg_hba.conf").write_text("host all all samenet password\n")
        # Not through pg_ctl, whose daemon would outlive a test run that is cut short.
        address = ["-h", host, "-p", str(port)]
        server = subprocess.Popen([programs / "postgres", "-D", "data", *address, "-k", folder, "-F"], **quietly)
        try:
            until(lambda: subprocess.run([programs / "pg_isready", *address], **quietly).returncode == 0)
            yield f"postgresql://hatesift:{PASSWORD}@{host}:{port}"
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()
