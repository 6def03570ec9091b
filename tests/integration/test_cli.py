import csv
import io
import stat
from datetime import timedelta

import pytest
from servers import PASSWORD, free_port
from support import consent, lines, write_dump

from monitor import clock

HEADER = "user,reddit,weibo,consent_date,consent_ref,consent_until\n"


pytestmark = pytest.mark.usefixtures("spelled_out_scores")


@pytest.fixture
def roster(tmp_path, cli):
    def run(content, code=0):
        (path := tmp_path / "people.csv").write_bytes(content.encode())
        return cli("users", "import", path, code=code)

    return run


def listed(cli, *fields):
    return [tuple(user[name] for name in fields) for user in lines(cli("users", "list", "--format", "jsonl").stdout)]


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "李 Ash,ash_zz,9900000007,2026-03-25,form 1,\n",
        HEADER + '李\xa0Ash,ash_zz,"９,900,000,007",2026-03-25,form\t1,n/a\n',
        "\ufeffWard 3;;\r\n\r\nUser;Weibo;Reddit;Consent Date;CONSENT-REF;Notes\r\n;;;\r\n"
        " 李 Ash ;https://weibo.com/u/9900000007;u/Ash_ZZ;25.03.2026;form 1;calls on Mondays\r\n",
        'consent_ref\tconsent_date\tuser\treddit\tweibo\n"form 1"\t2026年3月25日\t李 Ash\tash_zz\t9900000007.0',
    ],
)
def test_a_roster_as_people_save_it(settings, cli, roster, content):
    assert "1 enrolled" in roster(content).stdout
    assert "1 unchanged" in roster(content).stdout
    assert listed(cli, "user", "reddit", "weibo", "consent_from", "consent_ref", "suicide", "coverage") == [
        ("李 Ash", "ash_zz", "9900000007", "2026-03-25", "form 1", None, "nothing visible")
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("elm,elm,,,form,", "consent_date must be given"),
        ("elm,elm,,2026-01-01, ,", "consent_ref must be given"),
        ("elm,None,-,2026-01-01,form,", "no account"),
        ("elm,elm,,03/04/2026,form,", "consent_date '03/04/2026' is ambiguous"),
        ("elm,elm,,2099-01-01,form,", "in the future"),
        ("elm,elm,,2026-01-01,form,2025-01-01", "before consent_from"),
        ("elm,ASH,,2026-01-01,form,", "enrolled already, for the user 'ash'"),
        ("ash,elm,,2026-01-01,form,", "row 2 has the same user"),
        ("elm,elm,,2026-01-01,form, page 2,2027-01-01", "more cells"),
        ("el\x00m,elm,,2026-01-01,form,", "control character"),
    ],
)
def test_a_bad_row_is_named_and_the_others_are_enrolled(settings, cli, roster, row, message):
    result = roster(f"{HEADER}ash,ash,,2026-01-01,form,\n{row}\noak,oak,,2026-01-01,form,\n", code=1)
    assert "row 3: " in result.stderr
    assert message in result.stderr
    assert listed(cli, "user", "reddit") == [("ash", "ash"), ("oak", "oak")]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("user,reddit\n", "lacks the column consent_date"),
        (HEADER.replace("until", "untill"), "Rename it to consent_until"),
    ],
)
def test_a_roster_with_wrong_columns_is_refused(roster, header, message):
    assert message in roster(header, code=1).stderr


def test_an_old_roster_does_not_revive_consent_but_a_new_consent_does(settings, cli, roster):
    roster(old := HEADER + "ash,ash,,2026-01-01,form,\n")
    cli("users", "edit", "ash", "--consent-until", "2026-02-01")
    roster(old)
    assert listed(cli, "coverage") == [("consent ended",)]
    roster(HEADER + "ash,ash,,2026-03-01,second form,\n")
    assert listed(cli, "coverage", "consent_from") == [("nothing visible", "2026-03-01")]
    assert "a later consent" in roster(old, code=1).stderr


def test_nobody_is_added_without_consent_or_over_someone_else(cli):
    cli("users", "add", "ash", "--reddit", "ash", code=2)
    cli("users", "add", *consent("ash"), "--consent-ref", "", code=1)
    cli("users", "add", *consent("ash"))
    assert "users edit" in cli("users", "add", *consent("ash"), "--reddit", "elm", code=1).stderr


def test_ingest_counts_everything_and_gives_remedies(settings, cli, tmp_path):
    cli("users", "add", *consent("ash"))
    cli("users", "add", *consent("elm"), "--consent-from", "2099-01-01")
    (folder := tmp_path / "posts").mkdir()
    path = write_dump(folder / "a.ndjson", ("ash", "one"), ("elm", "two"), ("stranger_zz", "three"))
    path.write_text("{broken\n" + path.read_text())
    (folder / "notes.txt").write_text("not posts")
    (folder / "picture.jpg").write_bytes(b"\xff\xd8")
    result = cli("ingest", folder, code=1)
    assert result.stdout.startswith("1 new, 0 updated, 0 already known, 2 skipped, 2 refused\n")
    assert "consent_from" in result.stdout
    assert "a.ndjson, line 1: it is not a JSON object" in result.stderr
    assert "notes.txt: its format is unknown" in result.stderr
    assert "stranger_zz" not in result.output
    assert listed(cli, "posts", "coverage") == [(1, "collecting"), (0, "nothing visible")]


@pytest.mark.parametrize("zone", ["America/Caracas", "Asia/Kathmandu"])
def test_the_machines_zone_and_locale_change_no_instant(cli, processes, tmp_path, zone):
    cli("users", "add", *consent("ash"), "--weibo", "9900000007")
    rows = ["account,id,time,text", "ash,t1_a,25 Mar 2026 12:00,hi", "9900000007,7,2026-03-25 20:00,早"]
    (path := tmp_path / "posts.csv").write_text("\n".join([*rows, "ash,t1_b,1774440000,hi"]), encoding="utf-8")
    processes.run("ingest", path, TZ=zone, LC_ALL="C")
    (held,) = lines(cli("users", "export", "ash").stdout)
    assert [post["created_utc"] for post in held["posts"]] == ["2026-03-25T12:00:00Z"] * 3


def test_thresholds_are_set_listed_and_unset(settings, cli):
    def in_force():
        row = lines(cli("thresholds", "list", "--user", "ash", "--format", "jsonl").stdout)[0]
        return row["threshold"], row["fusion"]

    cli("users", "add", *consent("ash"), "--cohort", "ward")
    exception = ("--reason", "a trial", "--until", clock.now().date() + timedelta(days=30))
    cli("thresholds", "set", "suicide", "0.3", "--cohort", "ward", "--fusion", "sum", *exception)
    cli("thresholds", "set", "suicide", "--threshold", "0.2", "--user", "ash")
    assert in_force() == (0.2, "sum")
    assert len(cli("thresholds", "list").stdout.splitlines()) == 6
    cli("thresholds", "unset", "suicide", "--user", "ash")
    cli("thresholds", "unset", "suicide", "fusion", "--cohort", "ward")
    assert in_force() == (0.3, "max")
    for wrong in ("nan", "1.5", "0"):
        cli("thresholds", "set", "suicide", wrong, code=2)
    cli("thresholds", "set", "suicide", "0.9", "--cohort", "wart", code=1)
    assert len(cli("thresholds", "list").stdout.splitlines()) == 5


def test_text_stays_text_in_every_output(settings, cli, tmp_path):
    text, name = "=HYPERLINK(1) [bold]\x1b[2J\u2028'); DROP TABLE posts; 花 s=0.9", "@sum(1) [red]"
    cli("users", "add", name, *consent("ash")[1:])
    cli("ingest", write_dump(tmp_path / "a.ndjson", ("ash", text)))
    assert name in cli("run", "--once").stdout
    (alert,) = lines(cli("alerts", "export", "--format", "jsonl").stdout)
    assert (alert["user"], alert["risk"], alert["state"], alert["evidence"][0]["text"]) == (
        name,
        "suicide",
        "open",
        text,
    )
    shown = cli("alerts", "show", alert["id"]).stdout
    assert "=HYPERLINK(1) [bold] [2J" in shown
    cli("alerts", "export", "--format", "csv", "--output", output := tmp_path / "alerts.csv")
    assert output.read_bytes().startswith(b"\xef\xbb\xbf")
    assert stat.S_IMODE(output.stat().st_mode) == 0o600
    (row,) = csv.DictReader(io.StringIO(output.read_text(encoding="utf-8-sig")))
    assert (row["user"], row["evidence"][0]) == (f"'{name}", "[")
    assert "花" in row["evidence"]


def test_a_quarantined_post_fails_the_run_and_is_shown_but_not_logged(settings, cli, tmp_path):
    cli("users", "add", *consent("ash"))
    cli("ingest", write_dump(tmp_path / "a.ndjson", ("ash", "poison ivy"), ("ash", "s=0.9")))
    result = cli("run", "--once", code=1)
    assert "suicide" in result.stdout
    assert "1 post in quarantine" in result.stderr
    assert "ivy" not in result.output
    assert "poison ivy" in cli("users", "show", "ash").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ingest nowhere", "Cannot read nowhere: No such file"),
        ("users import nowhere", "No such file"),
        ("users show nobody", "No user is called 'nobody'"),
        ("alerts list --case-worker nobody", "No case worker is called"),
        ("alerts show 7", "There is no alert 7"),
        ("alerts export --output nowhere/alerts.csv", "Cannot write"),
        ("models predict nowhere", "Cannot read nowhere"),
        ("models predict nowhere --model elsewhere", "elsewhere is not a model folder"),
        ("worker", "needs MONITOR_BROKER_URL"),
    ],
)
def test_bad_input_names_its_cause(cli, arguments, message):
    assert message in cli(*arguments.split(), code=1).stderr


@pytest.mark.parametrize(
    ("variable", "url", "message"),
    [
        ("DATABASE", "postgresql://monitor:{password}@127.0.0.1:{port}/monitor", "Check the server"),
        ("DATABASE", "postgresql://monitor:x@{password}@127.0.0.1/monitor", "is not a URL"),
        ("DATABASE", "mysql://monitor:{password}@127.0.0.1/monitor", "must start with postgresql://"),
        ("BROKER", "redis://:{password}@127.0.0.1:{port}/0", "Check that Redis runs"),
        ("BROKER", "{password}", "is not a Redis URL"),
    ],
)
def test_an_unusable_server_is_named_without_its_password(processes, variable, url, message):
    variables = {f"MONITOR_{variable}_URL": url.format(password=PASSWORD, port=free_port())}
    stderr = processes.run("run", "--once", code=1, **variables).stderr
    assert message in stderr
    assert PASSWORD not in stderr


def test_a_damaged_database_file_is_named_and_left_alone(cli, home):
    home.mkdir()
    (home / "monitor.db").write_text(content := "something else" * 100)
    assert "not a database" in cli("users", "list", code=1).stderr
    assert (home / "monitor.db").read_text() == content
