"""Real daemons and workers that share a clock, so that a test can skip to the end of a lease and never races one."""

import json
import signal
import sys
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

from faults import cohort
from servers import wait_for
from support import Processes, lines

from monitor.store import assessments, queue, tables

READY = {"run": "daemon_started", "worker": "worker_ready", "serve": "Serving on"}
SMALL_CHUNKS = json.dumps({"monitor.ingest.CHUNK_POSTS": 18})
LONGEST_LEASE = timedelta(minutes=3)  # of a batch, an import and a message


class Service(Processes):
    """Its clock starts at the next noon, far from the digest and the report. sam is on call."""

    command = (sys.executable, str(Path(__file__).with_name("launcher.py")))

    def __init__(self, folder, clinic, hooks):
        super().__init__(folder)
        self.clinic, self.hooks, self.ahead = clinic, hooks, timedelta()
        self.skip((self.now() + timedelta(days=1)).replace(hour=12, minute=0) - self.now())
        clinic.hire("sam", f"{hooks.url}/sam", on_call=True)

    def now(self):
        return datetime.now(UTC) + self.ahead

    def skip(self, duration=LONGEST_LEASE):
        self.ahead += duration
        self.clinic.now = self.now()
        (draft := self.folder / "ahead.new").write_text(str(self.ahead.total_seconds()))
        draft.replace(self.folder / "ahead")

    def launch(self, *commands, **variables):
        """Starts them together, and returns when all are ready."""
        started = [self.start(command, **variables) for command in commands]
        for process, command in zip(started, commands, strict=True):
            self.await_log(process, READY[command])
        return started

    def held(self, *arguments, at="score", call=2, **variables):
        """A process that has got as far as that call, and waits there."""
        process = self.start(*arguments, FAULTS_HOLD=f"{at} {call}", **variables)
        wait_for(lambda: self._sign(process).exists() or process.poll() is not None)
        assert process.poll() is None, self.log(process)
        return process

    def _sign(self, process):
        return self.folder / f"held-{process.pid}"

    def let_go(self, process):
        self._sign(process).unlink()

    def kill(self, process):
        process.kill()
        assert process.wait() == -signal.SIGKILL, self.log(process)

    def kill_import(self, *arguments):
        """With 18 posts stored, and the next 18 written but not committed."""
        self.kill(self.held(*arguments, at="monitor.store.posts.write_plan", FAULTS_CONSTANTS=SMALL_CHUNKS))

    def logged(self, action, *processes):
        texts = (self.log(process).rpartition("\n")[0] for process in processes or self.logs)
        return [record for text in texts for record in lines(text) if record["action"] == action]

    def enrol(self, people=8, each=12):
        posts = cohort.invent(range(people), each, self.now())
        cohort.enrol(self.clinic, posts)
        return posts

    def load(self, **size):
        """Enrols people and stores their posts."""
        self.clinic.ingest(*(posts := self.enrol(**size)))
        return posts

    def drop(self, posts, prefix=""):
        """Into the inbox."""
        (inbox := self.clinic.settings.inbox_folder).mkdir(parents=True, exist_ok=True)
        name = f"{prefix}{posts[0].post_id}.ndjson"
        cohort.write(self.folder / name, posts).replace(inbox / name)

    def backlog(self):
        with self.clinic.database.read() as connection:
            return queue.backlog(connection, self.now())

    def is_scored(self):
        if any(self.clinic.settings.inbox_folder.glob("*.ndjson")):
            return False
        with self.clinic.database.read() as connection:
            return not queue.is_busy(connection, self.now())

    def is_idle(self):
        """Looks in the order in which work flows, so that none slips past between two looks."""
        if not self.is_scored() or self.clinic.rows(tables.imports):
            return False
        with self.clinic.database.read() as connection:
            if assessments.any_due(connection, self.now()):
                return False
        for duty in self.clinic.rows(tables.duties):
            if duty.announce_at or (duty.escalate_at and duty.escalate_at <= self.now()):
                return False
        return not any(parcel.due_at for parcel in self.clinic.rows(tables.outbox))

    def hurry(self):
        """Until all is done, with the clock running fast, for holds and retries whose start a test cannot know."""
        wait_for(lambda: self.is_idle() or self.skip(timedelta(seconds=2)))

    def messages(self, kind):
        return [one for _, _, body in list(self.hooks.requests) if (one := json.loads(body))["kind"] == kind]

    def told(self, reason="new", kind="alerts"):
        """For each alert, the ids of the messages that arrived about it."""
        found = defaultdict(set)
        for message in self.messages(kind):
            for alert in message["alerts"]:
                if alert["reason"] == reason:
                    found[alert["alert"]].add(message["id"])
        return found

    def await_trouble(self, check):
        """Until the operator has a message about that check."""
        wait_for(lambda: any(line.startswith(check) for one in self.messages("trouble") for line in one["lines"]))

    def undisturbed(self, posts, **how):
        return cohort.undisturbed(self.folder / "undisturbed", posts, self.now(), **how)

    def assert_undisturbed(self, posts):
        """Once all is done: the scores and alerts of an undisturbed run, and each urgent alert sent under one id."""
        expected = self.undisturbed(posts)
        wait_for(self.is_idle)
        assert {risk for _, risk in expected.alert_scores} == {"suicide", "depression"}
        assert cohort.outcome(self.clinic) == expected
        urgent = [alert.id for alert in self.clinic.alerts() if alert.priority == "urgent"]
        assert {alert: len(ids) for alert, ids in self.told().items()} == dict.fromkeys(urgent, 1)
