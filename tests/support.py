"""A small service to test with, and helpers for files and real processes. All people and posts are invented."""

import json
import os
import subprocess
import sys
import threading
from datetime import UTC, date, datetime, timedelta
from itertools import count
from pathlib import Path

from servers import wait_for

from monitor import enrolment, scoring, settings, staffing
from monitor.alerts import casework
from monitor.alerts.lifecycle import assess_due
from monitor.collect.collector import Collector
from monitor.coverage import coverage
from monitor.daemon import Daemon
from monitor.ingest import Intake
from monitor.models.score import Score
from monitor.notify import channels
from monitor.sources.post import Post
from monitor.store import alert_search, overview, queue, tables
from monitor.store.audit import Actor

MONITOR = str(Path(sys.executable).with_name("monitor"))
START = datetime(2026, 6, 1, 12, tzinfo=UTC)
WORRYING = "I am going to end my life tonight, I have already written the note."


def spelled_out(texts):
    """A scorer for posts such as "s=0.9 d=0.1". It fails on "poison"."""
    scores = []
    for text in texts:
        if "poison" in text:
            raise ValueError(f"cannot read {text}")
        values = {word[0]: float(word[2:]) for word in text.split() if word[1:2] == "="}
        graded = {"acute": values.get("a"), "self_harm": values.get("h"), "reduced": "reduced" in text}
        scores.append(Score(values.get("s", 0.0), values.get("d", 0.0), "neutral", 0, 0, "en", "spelled-out", **graded))
    return scores


class Clinic:
    """The real pipeline on a real database, with a clock and scores that the test sets."""

    def __init__(self, database, settings):
        self.database, self.settings, self.now, self.serial = database, settings, START, count(1)

    def clock(self):
        return self.now

    def actor(self, name="system:test"):
        return Actor(name, self.now)

    def wait(self, **duration):
        self.now += timedelta(**duration)

    def enrol(self, user="ash", **details):
        details = {"user": user, "reddit": user, "consent_date": date(2026, 1, 1), "consent_ref": "form"} | details
        enrolment.add(self.database, details, self.settings.timezone, self.actor())

    def edit(self, user="ash", **details):
        enrolment.edit(self.database, {"user": user} | details, self.settings.timezone, self.actor())

    def post(self, text, user="ash", days=1, post_id=None, **more):
        return Post("reddit", post_id or f"t1_{next(self.serial)}", user, self.now - timedelta(days=days), text, **more)

    def intake(self):
        return Intake(self.database, self.clock)

    def ingest(self, *posts):
        intake = self.intake()
        intake.take((self.post(post) if isinstance(post, str) else post for post in posts), "test")
        return intake.finish()

    def configured(self, **changes):
        """With the settings that the test's variables give."""
        self.settings = settings.load().model_copy(update=changes)
        return self

    def collector(self, platform):
        collector = Collector(platform, self.database, self.settings, self.clock, threading.Event())
        collector.wait = lambda seconds: self.wait(seconds=seconds)
        return collector

    def collect(self, platform, **after):
        """The accounts that are due `after` a while."""
        self.wait(**after)
        return self.collector(platform).round(timedelta(), None)

    def hire(self, name, webhook=None, **details):
        """Returns the link to set a password."""
        given = staffing.Details(webhooks=webhook and [channels.webhook(webhook)], **details)
        return staffing.save(self.database, self.settings, name, given, self.actor(), new=True)

    def act(self, alert, action, by="morgan", note=""):
        """Opens the alert first, as a case worker does."""
        casework.view(self.database, alert, self.actor(by))
        casework.act(self.database, alert, action, self.actor(by), note)

    def daemon(self):
        return Daemon(self.database, self.settings, self.clock)

    def tick(self, **after):
        """All that the daemon does, `after` a while, but for watching itself."""
        self.wait(**after)
        self.score()
        for job in (Daemon.assess, Daemon.keep_house, Daemon.deliver):
            job(self.daemon())
        return self.alerts()

    def everything(self):
        return str([self.rows(table) for table in tables.metadata.sorted_tables])

    def ago(self, **duration):
        return self.now - timedelta(**duration)

    def texts(self):
        return [post.text for post in self.rows(tables.posts)]

    def coverage(self, name="ash"):
        return coverage(self.user(name), self.settings, self.now).state

    def lease(self, limit=100):
        with self.database.write() as connection:
            return queue.lease(connection, limit, self.now, self.settings.lease_seconds)

    def complete(self, lease):
        with self.database.write() as connection:
            return queue.complete(connection, lease, spelled_out([post.text for post in lease.posts]), self.now)

    def score(self, scorer=spelled_out):
        while scoring.score_batch(self.database, scorer, self.settings, self.clock):
            pass

    def assess(self):
        assess_due(self.database, self.clock)
        return self.alerts()

    def run(self):
        self.score()
        return self.assess()

    def alerts(self):
        with self.database.read() as connection:
            return list(alert_search.find(connection))

    def user(self, name="ash"):
        with self.database.read() as connection:
            return next(iter(list(overview.overviews(connection, self.now, user=name))))

    def rows(self, table):
        with self.database.read() as connection:
            return connection.execute(table.select().order_by(*table.primary_key)).all()


def lines(output):
    return [json.loads(line) for line in output.splitlines()]


def write_dump(path, *posts):
    """posts: (author, text). The newest is a minute old."""
    now = int(datetime.now(UTC).timestamp())
    rows = [
        {"id": f"{path.stem}{n}", "author": author, "created_utc": now - 60 - n, "body": text}
        for n, (author, text) in enumerate(posts)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def consent(user):
    return [user, "--reddit", user, "--consent-date", "2026-01-01", "--consent-ref", "form"]


class Processes:
    """Real `monitor` processes, with their logs in files."""

    command = (MONITOR,)

    def __init__(self, folder):
        self.folder, self.logs = folder, {}

    def run(self, *arguments, code=0, **variables):
        command = [*self.command, *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, encoding="utf-8", timeout=300)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def start(self, *arguments, log_to=None, **variables):
        path = log_to or self.folder / f"process-{len(self.logs)}.log"
        with path.open("wb") as log:
            process = subprocess.Popen(
                [*self.command, *arguments], env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=log
            )
        self.logs[process] = path
        return process

    def log(self, process):
        return self.logs[process].read_text(encoding="utf-8")

    def await_log(self, process, action):
        wait_for(lambda: action in self.log(process) or process.poll() is not None)
        assert action in self.log(process), self.log(process)

    def close(self):
        for process in self.logs:
            process.kill()
            process.wait()
