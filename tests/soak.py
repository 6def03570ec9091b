"""Runs invented posts through real daemons and workers, on PostgreSQL and Redis, under seeded random faults.

It exits 1 unless the scores and alerts are those of an undisturbed run, and every alert reached the last
on-call member, under one id.
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import click
import psycopg
import redis
from faults import cohort
from faults.service import READY, Service
from inboxes import hook_server
from servers import new_database, postgres_server, redis_server, wait_for
from support import Clinic, spelled_out

from monitor import logs, settings
from monitor.store.database import Database
from workers.app import QUEUE

PEOPLE_PER_FAULT, POSTS_EACH = 5, 100
CREW = ("run", "run", "worker", "worker")
CLOCK_STEPS = (timedelta(hours=8), timedelta(hours=-8), timedelta(days=365))
VARIABLES = {
    "MONITOR_POLL_SECONDS": "0.3",
    "MONITOR_BATCH_POSTS": "40",
    "MONITOR_LEASE_SECONDS": "4",
    "MONITOR_REQUEST_SECONDS": "2",
    "MONITOR_INBOX_QUIET_SECONDS": "0",
    "MONITOR_ESCALATE_MINUTES": "100000",
    "MONITOR_METRICS_PORT": "0",
    # Messages go out at once, so that faults strike their delivery too.
    "FAULTS_CONSTANTS": json.dumps({"monitor.notify.escalation.GATHER": 0}),
    "FAULTS_PACE": "0.02",
}


def mark_edited(post):
    """Make a suicidal post the edit of a harmless one, which the fault "posts edited" also delivers."""
    is_suicidal = spelled_out([post.text])[0].suicide > 0.5
    return replace(post, edited_at=post.created_at + timedelta(minutes=5)) if is_suicidal else post


class Soak:
    """Plays the supervisor too: a process that has exited is started again."""

    def __init__(self, service, postgres, broker, seed):
        self.service, self.postgres, self.broker, self.rng = service, postgres, broker, random.Random(seed)
        self.crew = [service.start(command) for command in CREW]
        self.tasks, self.struck, self.busy = [], Counter(), 0
        self.on_call_name, self.upcoming_faults = "sam", []

    def supervise(self):
        for place, command in enumerate(CREW):
            if self.crew[place].poll() is not None:
                self.crew[place] = self.service.start(command)

    def is_ready(self):
        self.supervise()
        return all(READY[command] in self.service.log(one) for one, command in zip(self.crew, CREW, strict=True))

    def pick(self, command):
        return self.crew[self.rng.choice([place for place, kind in enumerate(CREW) if kind == command])]

    def linger(self, most):
        time.sleep(self.rng.uniform(0, most))

    def stop(self, command, how):
        (process := self.pick(command)).send_signal(how)
        assert process.wait(300) == (0 if how == signal.SIGTERM else -how), self.service.log(process)[-2000:]

    def freeze(self, command):
        """Often for longer than a lease."""
        (process := self.pick(command)).send_signal(signal.SIGSTOP)
        self.linger(7)
        process.send_signal(signal.SIGCONT)

    def restart(self, server, how):
        with server.down(how):
            self.linger(1)

    def cut_connections(self):
        with psycopg.connect(f"{self.postgres.url}/postgres") as connection:
            connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname LIKE 'test_%'")

    def wipe_redis(self):
        with redis.Redis.from_url(self.broker.url) as client:
            client.flushall()

    def repeat_tasks(self):
        with redis.Redis.from_url(self.broker.url) as client:
            self.tasks = client.lrange(QUEUE, 0, 3) or self.tasks
            for task in self.tasks * 3:
                client.lpush(QUEUE, task)

    def kill_import(self, posts):
        self.service.kill_import("ingest", cohort.write(self.service.folder / "import.ndjson", posts))

    def replace_on_call_member(self):
        """The removed member's alerts must pass to the new one."""
        name = f"member{self.struck.total()}"
        self.service.run("staff", "add", name, "--on-call", "--webhook", f"{self.service.hooks.url}/{name}")
        self.service.run("staff", "remove", self.on_call_name)
        self.on_call_name = name

    def step_clock(self):
        """Every process's clock is wrong for a few seconds, and is then corrected."""
        self.service.skip(step := self.rng.choice(CLOCK_STEPS))
        self.linger(4)
        self.service.skip(-step)

    def drop_first_versions(self, posts):
        """They arrive after some of their edits, and before the others."""
        edited = [post for post in posts if post.edited_at]
        self.service.drop([replace(post, text=cohort.WORD, edited_at=None) for post in edited], prefix="unedited-")

    def faults(self, posts, remaining_posts):
        return {
            "worker killed": lambda: self.stop("worker", signal.SIGKILL),
            "daemon killed": lambda: self.stop("run", signal.SIGKILL),
            "worker stopped": lambda: self.stop("worker", signal.SIGTERM),
            "daemon stopped": lambda: self.stop("run", signal.SIGTERM),
            "worker frozen": lambda: self.freeze("worker"),
            "daemon frozen": lambda: self.freeze("run"),
            "import killed": lambda: self.kill_import(remaining_posts),
            "Redis killed": lambda: self.restart(self.broker, signal.SIGKILL),
            "Redis wiped": self.wipe_redis,
            "tasks repeated": self.repeat_tasks,
            "PostgreSQL restarted": lambda: self.restart(self.postgres, signal.SIGINT),
            "PostgreSQL crashed": lambda: self.restart(self.postgres, signal.SIGQUIT),
            "connections cut": self.cut_connections,
            "webhook down": lambda: self.service.hooks.down.add(self.on_call_name),
            "staff changed": self.replace_on_call_member,
            "clock stepped": self.step_clock,
            "posts edited": lambda: self.drop_first_versions(posts),
        }

    def disturb(self, posts):
        """Feeds the posts in, and strikes while they are on their way. Returns the fault's name."""
        wait_for(self.is_ready)
        if self.rng.random() < 0.3:
            self.service.hooks.down.clear()
        first, second = posts[: POSTS_EACH * 3], posts[POSTS_EACH * 3 :]
        faults = self.faults(posts, second)
        if not self.upcoming_faults:  # each kind strikes once before any repeats
            self.upcoming_faults = self.rng.sample(list(faults), len(faults))
        name = self.upcoming_faults.pop()
        self.service.drop(first)
        self.linger(0.8)
        self.struck[name] += 1
        self.busy += not self.service.is_scored()
        faults[name]()
        self.service.drop(second)
        return name

    def settle(self):
        """The skips end the holds of dead imports and the waits between deliveries, and then bring the digest."""

        def is_done():
            self.supervise()
            time.sleep(0.5)
            return self.service.is_idle()

        self.service.hooks.down.clear()
        self.service.skip(timedelta(minutes=10))
        wait_for(is_done, 600)
        digests = len(self.service.messages("digest"))
        self.service.skip(timedelta(days=1))
        wait_for(lambda: is_done() and len(self.service.messages("digest")) > digests, 600)


def get_announcements(service):
    """Return the ids of the messages that gave a member an urgent alert, by (alert, member, reason)."""
    message_ids = defaultdict(set)
    for recipient, _, body in service.hooks.requests:
        if (message := json.loads(body))["kind"] == "alerts":
            for entry in message["alerts"]:
                if entry["reason"] in ("new", "assigned"):
                    message_ids[entry["alert"], recipient, entry["reason"]].add(message["id"])
    return message_ids


def figures(service, posts, on_call_name):
    expected, found = service.undisturbed(posts), cohort.outcome(service.clinic)
    alerts, announcements = service.clinic.alerts(), get_announcements(service)
    urgent = {alert for alert, recipient, _ in announcements if recipient == on_call_name}
    routine = service.told("waiting", "digest")
    delivered = {(alert.user, alert.risk) for alert in alerts if alert.id in urgent or alert.id in routine}
    arrived = {alert for alert in found.alerts if alert[:2] in delivered}
    click.echo(f"{len(posts):,} posts, {len(expected.alerts):,} alerts in an undisturbed run")
    ids = [message["id"] for message in service.messages("alerts")]
    click.echo(f"{len(set(ids)):,} messages of urgent alerts, and {len(ids) - len(set(ids))} repeats under the same id")
    return {
        "posts lost": len({key[:2] for key, _ in expected.scores.items() - found.scores.items()}),
        "alerts lost": len(set(expected.alerts) - arrived),
        "alerts doubled": len(alerts) - len(found.alert_scores) + sum(len(each) - 1 for each in announcements.values()),
        "alerts invented": len(found.alert_scores.keys() - expected.alert_scores.keys()),
        "alert scores changed": len(expected.alert_scores.items() - found.alert_scores.items()),
        "assessments changed": len(expected.assessments.items() - found.assessments.items()),
    }


@contextmanager
def soaking(folder, seed):
    with ExitStack() as stack:
        postgres, broker, hooks = map(stack.enter_context, (postgres_server(), redis_server(), hook_server()))
        for name in [name for name in os.environ if name.startswith("MONITOR_")]:
            del os.environ[name]
        os.environ.update(VARIABLES, MONITOR_HOME=str(folder / "home"), FAULTS_FOLDER=str(folder))
        os.environ.update(MONITOR_DATABASE_URL=new_database(postgres), MONITOR_BROKER_URL=broker.url)
        database = stack.enter_context(closing(Database(chosen := settings.load())))
        service = stack.enter_context(closing(Service(folder, Clinic(database, chosen), hooks)))
        yield Soak(service, postgres, broker, seed)


@click.command(help=__doc__)
@click.option("--faults", default=200, type=click.IntRange(1), show_default=True, help="Each comes with 500 posts.")
@click.option("--seed", default=1, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder, to keep the processes' logs in.")
def main(faults, seed, keep):
    logs.configure("warning")
    started, share = time.monotonic(), PEOPLE_PER_FAULT * POSTS_EACH
    with tempfile.TemporaryDirectory() as scratch:
        (folder := keep or Path(scratch, "soak")).mkdir()
        with soaking(folder.resolve(), seed) as soak:
            posts = list(map(mark_edited, soak.service.enrol(faults * PEOPLE_PER_FAULT, POSTS_EACH)))
            for start in range(0, len(posts), share):
                name = soak.disturb(posts[start : start + share])
                click.echo(f"{time.monotonic() - started:4.0f} s, fault {soak.struck.total()}: {name}", err=True)
            with suppress(AssertionError):  # what never arrived is counted below
                soak.settle()
            result = figures(soak.service, posts, soak.on_call_name)
    click.echo(f"{faults} faults from seed {seed}, {soak.busy} of them while posts awaited a score:")
    click.echo(", ".join(f"{number} {name}" for name, number in soak.struck.most_common()))
    for name, number in result.items():
        click.echo(f"{name}: {number}")
    click.echo(f"{time.monotonic() - started:.0f} s")
    sys.exit(any(result.values()))


if __name__ == "__main__":
    main()
