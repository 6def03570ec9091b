"""Throwaway PostgreSQL and Redis servers on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg
import redis

ROOT = Path(__file__).parent.parent
PASSWORD = "s3cret-for-tests"


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(name, path=os.pathsep.join(map(str, [*debian, os.environ["PATH"], ROOT / ".tools/bin"])))
    if not found:
        raise RuntimeError(f"{name} is not installed. `make test` installs it.")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


class Server:
    """Runs inside `with`, where it can also be stopped and started again."""

    def __init__(self, url, command, connect, **options):
        self.url, self.command, self.connect, self.options = url, command, connect, options

    def _ready(self):
        assert self.process.poll() is None, f"{self.command[0]} exited"
        try:
            self.connect()
        except psycopg.OperationalError, redis.ConnectionError:
            return False
        return True

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command, **quiet, **self.options)
        try:
            wait_for(self._ready)
        except BaseException:
            self.stop()
            raise

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.wait()

    @contextmanager
    def down(self, how=signal.SIGINT):
        self.stop(how)
        try:
            yield
        finally:
            self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def postgres_server():
    """Its URL has no database name."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        options = {"cwd": folder}
        if os.geteuid() == 0:  # the server refuses to run as root
            options["user"] = "nobody"
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, "nobody")
        setup = "-D data -U monitor --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run([program("initdb"), *setup.split(" ")], check=True, stdout=subprocess.DEVNULL, **options)
        port = free_port()
        url = f"postgresql://monitor:{PASSWORD}@127.0.0.1:{port}"
        # Its zone is not UTC, to show that nothing depends on that.
        flags = f"-D data -h 127.0.0.1 -p {port} -k {folder} -F -c timezone=Asia/Kathmandu"
        command = [program("postgres"), *flags.split(" ")]
        with Server(url, command, lambda: psycopg.connect(f"{url}/postgres").close(), **options) as server:
            yield server


def new_database(server, template="template1"):
    name = f"test_{uuid4().hex}"
    with psycopg.connect(f"{server.url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    return f"{server.url}/{name}"


@contextmanager
def redis_server(certificate=None):
    """With `certificate`, a PEM file that also holds its key, the server accepts only TLS."""
    port = free_port()
    url = f"{'rediss' if certificate else 'redis'}://:{PASSWORD}@127.0.0.1:{port}/0"
    command = [
        program("redis-server"),
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
        "--save",
        "",
        "--requirepass",
        PASSWORD,
    ]
    options = {}
    if certificate:
        command += ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no"]
        command += ["--tls-cert-file", certificate, "--tls-key-file", certificate]
        options["ssl_ca_certs"] = certificate
    with redis.Redis.from_url(url, **options) as client, Server(url, command, client.ping) as server:
        yield server
