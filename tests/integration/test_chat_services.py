"""A message counts as delivered only when the service accepted it."""

from contextlib import closing

import pytest
import requests
from chat_services import SERVICES, ChatServer
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from platforms import http_server
from support import START, Clinic

from monitor.notify import channels, delivery, messages
from monitor.risk.rules import PRIORITIES
from monitor.settings import Settings
from monitor.store import outbox, tables
from monitor.store.database import Database

BLOCK_PAGE = (200, b"<html>Blocked by your organisation</html>")
parametrize_services = pytest.mark.parametrize("name", SERVICES)


@pytest.fixture
def chat(monkeypatch):
    """Rewrites every request's URL to the loopback server, so that none leaves this machine."""
    send_request = requests.Session.request
    with http_server(server := ChatServer()) as base_url:

        def send_to_loopback(session, method, url, **options):
            return send_request(session, method, f"{base_url}/{url.removeprefix('https://')}", **options)

        monkeypatch.setattr(requests.Session, "request", send_to_loopback)
        yield server
        server.is_responding.set()


def send_message(name, message, settings):
    letter = channels.Letter("0" * 32, "morgan", "en", message, START)
    return channels.send(channels.service(SERVICES[name].channel_url), letter, settings, START)


@parametrize_services
def test_a_refusal_shows_the_services_code_and_no_token(cli, chat, name):
    cli("staff", "add", "morgan", "--channel", SERVICES[name].channel_url)
    for code, chat.response in SERVICES[name].refusals.items():
        output = cli("staff", "test", "morgan", code=1).output
        assert (str(code) in output, "token0" in output) == (True, False)
    chat.response = None
    assert ": sent" in cli("staff", "test", "morgan").stdout
    assert len(chat.accepted) == 1


@parametrize_services
def test_an_alert_has_a_preview_and_a_working_link(chat, home, name):
    url = "https://my-clinic.example/case_work"
    message = {"kind": "alerts", "alerts": [{"alert": 7, "priority": "urgent", "reason": "new"}]}
    assert send_message(name, message, Settings(home=home, public_url=url)) is None
    (text,) = chat.accepted
    assert text.startswith("monitor: Urgent review needed")
    assert (f"to review]({url}/alerts/7)" if name == "teams" else f"to review\n{url}/alerts/7") in text


@pytest.mark.parametrize("name", ["dingtalk", "wecom"])
def test_request_seconds_is_the_timeout(chat, home, monkeypatch, name):
    timeouts, send = [], requests.Session.send
    monkeypatch.setattr(
        requests.Session, "send", lambda *args, **options: timeouts.append(options["timeout"]) or send(*args, **options)
    )
    chat.is_responding.clear()
    assert "answer" in send_message(name, {"kind": "test"}, Settings(home=home, request_seconds=1))
    assert timeouts in ([1], [(1, 1)])


@pytest.mark.parametrize(
    ("option", "url", "expected"),
    [
        ("--channel", "workflows://prod-1.westus.logic.azure.com:443/abc/def", "retired"),
        ("--webhook", SERVICES["wecom"].channel_url, "with --channel"),
    ],
)
def test_an_address_that_cannot_work_is_refused(cli, option, url, expected):
    assert expected in cli("staff", "add", "morgan", option, url, code=1).stderr


ENTRIES = st.fixed_dictionaries(
    {
        "alert": st.integers(1, 2**31 - 1),
        "priority": st.sampled_from(PRIORITIES),
        "reason": st.sampled_from(list(messages.REASONS)),
    },
    optional={"acute": st.just(True)},
)
LINES = st.builds(str.__mul__, st.sampled_from(["disk full ", "磁盘已满", "🙂"]), st.integers(1, 3000))
MESSAGES = st.one_of(
    st.builds(
        lambda entries, copies: {"kind": "digest", "alerts": entries * copies},
        st.lists(ENTRIES, min_size=1),
        st.integers(1, 30),
    ),
    st.builds(lambda lines: {"kind": "trouble", "lines": lines}, st.lists(LINES, min_size=1, max_size=12)),
)


@parametrize_services
def test_a_message_is_delivered_if_and_only_if_the_service_accepted_it(chat, home, monkeypatch, name):
    service = SERVICES[name]
    failures = [*service.refusals.values(), (500, b""), (302, b""), (503, service.success[1])]
    failures += [BLOCK_PAGE, (200, {}), (200, [])]
    if name == "teams":  # any 2xx response is its only sign of acceptance
        failures = [response for response in failures if response[0] != 200]
    monkeypatch.setattr(delivery, "_remove_obsolete", lambda _connection, _rota, parcel, _settings: parcel.message)
    settings = Settings(home=home, public_url="https://monitor.a-long-name-of-a-clinic.example/" + "path/" * 12)

    @hypothesis_settings(max_examples=8, suppress_health_check=list(HealthCheck))
    @given(MESSAGES, st.lists(st.sampled_from(failures), max_size=3), st.sampled_from([1, 2]))
    def check_delivery(message, responses, staff_id):
        chat.accepted.clear()
        with clinic.database.write() as connection:
            connection.execute(tables.outbox.delete())
            outbox.add(connection, staff_id, message, clinic.now)
        for chat.response in [*responses, None, None]:
            clinic.wait(minutes=5)
            clinic.daemon().deliver()
            (row,) = clinic.rows(tables.outbox)
            assert bool(row.delivered_at) == bool(chat.accepted) == (chat.response is None) == (row.due_at is None)
        (text,) = chat.accepted
        assert "lines" in message or settings.public_url in text

    with closing(Database(settings)) as database:
        clinic = Clinic(database, settings)
        for language in ("en", "zh"):
            clinic.hire(language, channels=[channels.service(service.channel_url)], language=language, operator=True)
        check_delivery()
