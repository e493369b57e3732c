"""A real PostgreSQL server, on a Unix socket in a folder of its own. It opens no port."""

import contextlib
import glob
import itertools
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.lab.process import ENV, wait_for

PASSWORD = "p@ss/w0rd-of-the-lab"
_SOCKET = ".s.PGSQL.5432"


class Postgres:
    """`with Postgres() as server: url = server.new_database()`. Its users have a password and no special rights."""

    def __init__(self):
        found = sorted(glob.glob("/usr/lib/postgresql/*/bin/postgres")) or [shutil.which("postgres")]
        if not found[-1]:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed: run `make lab`")
        self._bin = Path(found[-1]).parent
        self.folder = Path(tempfile.mkdtemp(prefix="pg", dir="/var/tmp"))
        self._as = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
        self._numbers = itertools.count(1)
        self._process = None

    def __enter__(self):
        if self._as:
            shutil.chown(self.folder, "postgres")
        argv = [self._bin / "initdb", "--no-sync", "-U", "postgres", "-E", "UTF8", "--locale=C.UTF-8", "-A", "trust"]
        subprocess.run([*argv, self.folder / "data"], env=ENV, cwd="/", check=True, capture_output=True, **self._as)
        (self.folder / "data/pg_hba.conf").write_text("local all postgres trust\nlocal all all scram-sha-256\n")
        self.start()
        self.sql(f"CREATE USER monkey PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def start(self):
        """Unless it is running."""
        if self._process:
            return
        # Without fsync it survives its own crash, though not the machine's.
        options = ["listen_addresses=", f"unix_socket_directories={self.folder}", "fsync=off", "shared_buffers=16MB"]
        argv = [self._bin / "postgres", "-D", self.folder / "data", *(f"--{each}" for each in options)]
        with open(log := self.folder / "log", "ab") as output:
            self._process = subprocess.Popen(argv, env=ENV, cwd="/", stdout=output, stderr=output, **self._as)
        wait_for(self._answers, "PostgreSQL to start", logs=[log])

    def stop(self, *, crash=False):
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def _answers(self):
        import psycopg

        try:
            return self.sql("SELECT 1")
        except psycopg.OperationalError:
            return False

    def sql(self, statement, url=None):
        """The rows, if any. As the superuser, unless `url` is given."""
        import psycopg

        with psycopg.connect(url or f"host={self.folder} user=postgres", autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        """The URL of an empty one."""
        name = f"lab{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER monkey")
        return self._url(name)

    def new_schema(self):
        """As good as a new database, and much quicker to make."""
        name = f"lab{next(self._numbers)}"
        self.sql(f"CREATE SCHEMA {name} AUTHORIZATION monkey")
        return f"{self._url('postgres')}&options=-csearch_path%3D{name}"

    def _url(self, database):
        return f"postgresql://monkey:{quote(PASSWORD, safe='')}@/{database}?host={self.folder}"


class Relay:
    """A way to the server that can lose the answer to a commit, as a network might."""

    def __init__(self, server):
        self._server, self._folder = server, tempfile.mkdtemp(dir=server.folder)
        self._listener = socket.create_server(f"{self._folder}/{_SOCKET}", family=socket.AF_UNIX)
        self._plan, self._after = None, b""
        self.is_down = False
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, direct):
        return direct.replace(str(self._server.folder), self._folder)

    def cut_next_commit(self, *, arrives, stays_down, after=b""):
        """`after`: the first commit that follows these bytes."""
        self._plan, self._after = (arrives, stays_down), after

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=[self._listener.accept()[0]], daemon=True).start()

    def _carry(self, client):
        with client, socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
            server.connect(f"{self._server.folder}/{_SOCKET}")
            while not self.is_down:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if self._plan and self._after in data:
                    self._after = b""
                if self._plan and not self._after and b"COMMIT\0" in data:
                    (arrives, self.is_down), self._plan = self._plan, None
                    if arrives:
                        server.sendall(data)
                        server.recv(65536)
                    return
                (server if source is client else client).sendall(data)
