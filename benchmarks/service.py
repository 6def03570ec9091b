"""A throwaway installation, with real servers if asked, whose commands are run and measured as a user runs them."""

import os
import runpy
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from monitor import settings
from monitor.settings import Settings
from monitor.store.database import Database

MONITOR = Path(sysconfig.get_path("scripts"), "monitor")
_SERVERS = runpy.run_path(str(Path(__file__).parent.parent / "tests" / "servers.py"))
# A child's peak memory starts at its parent's, so a bare interpreter stands between the benchmark and the command.
_STOPWATCH = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
seconds, unit = time.perf_counter() - started, 1 if sys.platform == "darwin" else 1024
with open(sys.argv[1], "w") as file:
    print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float  # without the servers'
    peak_mb: float
    output: str


def measure(command: Sequence[object], environment: Mapping[str, str], codes: Sequence[int] = (0,)) -> Run:
    """Run a program, named by its path, to its end. An exit code outside `codes` ends the benchmark."""
    words = list(map(str, command))
    with tempfile.NamedTemporaryFile("r") as figures:
        timed = [sys.executable, "-IS", "-c", _STOPWATCH, figures.name, *words]
        done = subprocess.run(timed, env=environment, capture_output=True, encoding="utf-8", errors="replace")
        if done.returncode not in codes:
            raise RuntimeError(f"`{' '.join(words)}` exited with {done.returncode}:\n{done.stderr[-2000:]}")
        seconds, cpu_seconds, peak_mb = map(float, figures.read().split())
    return Run(seconds, cpu_seconds, peak_mb, done.stdout)


@dataclass(frozen=True)
class Service:
    folder: Path  # for scratch files; the home is inside it
    environment: Mapping[str, str]
    settings: Settings
    database: Database

    def run(self, *arguments: object, codes: Sequence[int] = (0,)) -> Run:
        return measure([MONITOR, *arguments], self.environment, codes)

    @contextmanager
    def running(self, *arguments: object) -> Iterator[subprocess.Popen[bytes]]:
        """A command such as `worker` or `serve`, until the block ends. Its log is <command>.log in `folder`."""
        with (
            (self.folder / f"{arguments[0]}.log").open("ab") as log,
            subprocess.Popen([MONITOR, *map(str, arguments)], env=self.environment, stdout=log, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()


def free_port() -> int:
    return int(_SERVERS["free_port"]())


@contextmanager
def service(*, postgres: bool = False, redis: bool = False, **chosen: object) -> Iterator[Service]:
    """On SQLite unless `postgres`, whose server runs with its defaults but without fsync. `chosen` are settings."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="monitor-bench-")))
        chosen = {"home": folder / "home", "metrics_port": 0} | chosen
        if postgres:
            chosen["database_url"] = stack.enter_context(_SERVERS["postgres_server"]()).url + "/postgres"
        if redis:
            chosen["broker_url"] = stack.enter_context(_SERVERS["redis_server"]()).url
        environment = {name: value for name, value in os.environ.items() if not name.startswith(settings.PREFIX)}
        environment |= {settings.PREFIX + name.upper(): str(value) for name, value in chosen.items()}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
        loaded = settings.load(environment)
        yield Service(folder, environment, loaded, stack.enter_context(closing(Database(loaded))))
