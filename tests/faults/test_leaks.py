"""Nothing private reaches logs, tracebacks, metrics, Redis or notifications, even when things go wrong."""

import base64
import json
import re
import signal
import threading
from contextlib import contextmanager, suppress

import redis
import requests
from faults import cohort
from platforms import SECRET
from servers import PASSWORD, free_port, wait_for
from support import consent

from monitor.store import tables

UID = "9900000007"
# Handles and Reddit's token end in zz. Weibo's token holds the uid.
PRIVATE = [cohort.WORD, "蕨叶", "_zz", "-zz", UID, "青禾", SECRET, PASSWORD, "whsec_", "/sam"]


def leaks(text):
    return [word for word in PRIVATE if word in text or json.dumps(word)[1:-1] in text]


@contextmanager
def overheard(broker):
    """Every command that Redis gets until it stops."""
    commands = []

    def listen():
        with suppress(redis.ConnectionError):
            commands.extend(heard["command"] for heard in tap.listen())

    with redis.Redis.from_url(broker.url, socket_timeout=None) as client, client.monitor() as tap:
        (listener := threading.Thread(target=listen, daemon=True)).start()
        yield commands
        listener.join()


def test_the_whole_pipeline_under_faults_leaks_nothing(large, broker, postgres, hooks, reddit, weibo, cli, configure):
    def scored():
        return len(large.clinic.rows(tables.scores))

    port, site = free_port(), f"http://127.0.0.1:{free_port()}"
    configure(log_level="debug", check_seconds=0.5, metrics_port=port, public_url=site)
    configure(collect_minutes=0.01, weibo_calls_per_day=10**6, heartbeat_url=f"{hooks.url}/ping-zz")
    posts = large.enrol()
    cli("users", "add", "青禾", "--weibo", UID, *consent("")[3:])
    cli("users", "authorize", "青禾", "--code", f"code-{UID}")
    weibo.add(UID, "蕨叶 s=0.9", large.now())
    reddit.add(cohort.handle(2), f"{cohort.WORD} poison", large.now())
    reddit.faults[f"/user/{cohort.handle(3)}"] = (500, {"message": cohort.handle(3)})
    reddit.faults[f"/user/{cohort.handle(5)}"] = (200, f"<html>{cohort.WORD}".encode())
    hooks.down |= {"sam", "ping-zz"}

    with overheard(broker) as commands:
        daemon, _ = large.launch("run", "serve")
        large.drop(posts)
        (large.clinic.settings.inbox_folder / f"{cohort.handle(1)}.csv").write_text(f"{cohort.WORD},{UID}\n")
        large.kill(large.held("worker"))
        (worker,) = large.launch("worker")
        large.skip()
        wait_for(lambda: scored() == len(posts) + 1 and large.backlog().quarantined)
        weibo.faults[UID] = (400, {"error": f"token-{UID} is wrong", "error_code": 10001, "request": f"/{UID}"})
        calls = len(weibo.calls)
        wait_for(lambda: len(weibo.calls) > calls and large.logged("delivery_failed", daemon))
        with postgres.down(signal.SIGQUIT):
            large.await_log(daemon, "Cannot use the database")
            assert requests.get(f"{site}/weibo/callback?state=state-zz&code=code-{UID}").status_code == 503
        broker.stop(signal.SIGKILL)
    large.await_log(worker, "Connection to broker lost")
    broker.start()
    hooks.down.remove("sam")
    large.hurry()
    large.await_trouble("quarantine")
    large.await_log(daemon, "heartbeat_failed")  # it is called only once an alert can reach someone again

    bodies = [base64.b64decode(body).decode() for body in re.findall(r'"body": "([^"]+)"', "".join(commands))]
    seen = {
        "logs": "".join(map(large.log, large.logs)),
        "metrics": requests.get(f"http://127.0.0.1:{port}/metrics").text,
        "redis": "\n".join([*commands, *bodies]),
        "messages": str(large.messages("alerts") + large.messages("trouble") + large.messages("digest")),
    }
    for action in ("batch_failed", "inbox_file_set_aside", "heartbeat_failed", "page_failed", "alert_opened"):
        assert action in seen["logs"]
    assert bodies
    assert large.told()
    assert {place: leaks(text) for place, text in seen.items()} == {place: [] for place in seen}


def test_a_crash_names_its_place_but_not_what_its_error_says(small):
    small.load()
    process = small.start("run", "--once", FAULTS_FAIL="monitor.store.queue.complete")
    assert process.wait(120) == 1
    records = [json.loads(line) for line in small.log(process).splitlines() if line.startswith("{")]
    (record,) = (record for record in records if record["action"] == "job_failed")
    assert (record["error"], any("scoring.py" in place for place in record["at"])) == ("ValueError", True)
    assert not leaks(small.log(process))
