import csv
import errno
import gzip
import io
import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import openpyxl
import pytest
from sqlalchemy import delete

from monitor.collect import inbox, replay
from monitor.rights import erasure, halting
from monitor.sources import files
from monitor.sources.post import Gone, Reason
from monitor.store import tables

TABLE = "account,post_id,time,text\n{0},{1},2026-05-30 10:00,{1}\n"
EXPORT = "id,permalink,date,subreddit,body\nk9,/r/x/,2026-05-30 10:00:00 UTC,x,exported\n"


@pytest.fixture
def clinic(clinic):
    clinic.enrol()
    return clinic.configured(inbox_quiet_seconds=0)


def drop(clinic, name, content):
    (path := clinic.settings.inbox_folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def empty(clinic):
    inbox.empty(clinic.database, clinic.settings, lambda: datetime.now(UTC))
    folder = clinic.settings.inbox_folder
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_files_are_stored_and_deleted_and_a_users_folder_names_the_author(clinic):
    drop(clinic, "table.csv", TABLE.format("ash", "tabled"))
    drop(clinic, "Ash/export/comments.csv", EXPORT)
    drop(clinic, "Ash/export/ip_logs.csv", "date,ip\n2026-05-30,192.0.2.1\n")
    assert (empty(clinic), clinic.texts()) == ({}, ["tabled", "exported"])
    assert [path.name for path in clinic.settings.inbox_folder.rglob("*")] == ["Ash"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("user_posts.csv", TABLE.format("ash", "tabled")), ("post_log.csv", "time,text\n2026-05-30 11:00,tabled\n")],
)
def test_a_table_beside_an_export_is_read_unless_it_has_the_name_of_an_export_file(clinic, name, content):
    drop(clinic, "ash/comments.csv", EXPORT)
    drop(clinic, "ash/user_preferences.csv", TABLE.format("ash", "private"))
    drop(clinic, f"ash/{name}", content)
    assert (empty(clinic), clinic.texts()) == ({}, ["tabled", "exported"])


def test_a_workbook_with_a_sheet_that_has_no_header_is_set_aside(clinic):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in csv.reader(TABLE.format("ash", "tabled").splitlines()):
        book.active.append(row)
    book.create_sheet("June").append(["ash", "k2", "2026-05-31 10:00", "unread"])
    book.save(stream)
    drop(clinic, "a.xlsx", stream.getvalue())
    tally, _ = run_pass(clinic)
    (path,) = inbox.set_aside(clinic.settings)
    assert (path.read_bytes(), clinic.texts(), tally.row_count) == (stream.getvalue(), ["tabled"], 1)
    assert "sheet June: no header" in path.with_name("a.xlsx.reason.txt").read_text()


def test_a_file_that_is_still_being_copied_is_left_alone(clinic):
    drop(clinic, "a.csv.part", TABLE.format("ash", "half"))
    assert list(empty(clinic)) == ["a.csv.part"]
    drop(clinic, "b.csv", TABLE.format("ash", "fresh"))
    assert (len(empty(clinic.configured())), clinic.texts()) == (2, [])


def test_a_file_that_grows_while_it_is_read_is_not_deleted(clinic, monkeypatch):
    path, real = drop(clinic, "a.csv", TABLE.format("ash", "first")), inbox.read_file

    def read_and_grow(*arguments):
        real(*arguments)
        path.write_text(path.read_text() + "ash,second,2026-05-30 11:00,second\n")

    with monkeypatch.context() as patch:
        patch.setattr(inbox, "read_file", read_and_grow)
        assert list(empty(clinic)) == ["a.csv"]
    assert (empty(clinic), clinic.texts()) == ({}, ["first", "second"])


@pytest.mark.parametrize(
    ("name", "content", "reason", "stored"),
    [
        ("notes.txt", "hello", "format is unknown", []),
        ("nobody/comments.csv", EXPORT, "does not say whose", []),
        ("early.csv", TABLE.format("elm", "x"), "not enrolled", []),
        ("half.csv", TABLE.format("ash", "good") + "ash,k2,soon,bad\n", "row 3", ["good"]),
    ],
)
def test_what_cannot_be_read_is_set_aside_with_the_reason(clinic, name, content, reason, stored):
    drop(clinic, name, content)
    left = empty(clinic)
    assert (left[f"_set-aside/{name}"], clinic.texts()) == (content, stored)
    assert reason in left[f"_set-aside/{name}.reason.txt"]
    drop(clinic, name, content)
    assert len(empty(clinic)) == 4


def test_a_file_that_crashes_its_reader_holds_up_no_other(clinic, monkeypatch):
    read = files.read

    def crashing(path, *more):
        return read(path, *more) if path.name == "b.csv" else map(int, ["private words"])

    monkeypatch.setattr(files, "read", crashing)
    for name in "ab":
        drop(clinic, f"{name}.csv", TABLE.format("ash", name))
    left = "".join(empty(clinic).values())
    assert clinic.texts() == ["b"]
    assert "failed with ValueError" in left
    assert "private" not in left


def run_pass(clinic, **clock_offset):
    """Return the pass's tally and the stuck count that `status` would show."""
    tally = inbox.empty(clinic.database, clinic.settings, lambda: datetime.now(UTC) + timedelta(**clock_offset))
    with clinic.database.read() as connection:
        return tally, inbox.count_stuck(connection)


def read_files(clinic):
    """Return the bytes of every file in the inbox and of every journal."""
    paths = [*clinic.settings.inbox_folder.rglob("*"), *replay.list_journals(clinic.settings)]
    return b"".join(path.read_bytes() for path in paths if path.is_file())


def erase_user(clinic, user):
    return erasure.erase(clinic.database, clinic.settings, clinic.clock, user, clinic.actor())


def simulate_restore(clinic):
    """Remove what a backup from before the first inbox pass would lack."""
    with clinic.database.write() as connection:
        connection.execute(delete(tables.posts))
        connection.execute(delete(tables.marks).where(tables.marks.c.name.startswith("replay")))


def deny_access(patch, owner, function_name, denied_name):
    """File permissions do not restrict root, so the error is injected."""
    function = getattr(owner, function_name)

    def call_unless_denied(path, *arguments, **options):
        if denied_name in Path(path).parts:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        return function(path, *arguments, **options)

    patch.setattr(owner, function_name, call_unless_denied)


def test_a_paused_users_earlier_post_is_kept_and_stored_when_they_resume(clinic, cli):
    clinic.enrol("elm")
    cli("users", "pause", "ash")
    drop(clinic, "a.csv", TABLE.format("ash", "earlier") + "elm,2,2026-05-30 10:00,other\n")
    for _ in range(2):
        assert "who are paused: 1" in empty(clinic)["_set-aside/a.csv.reason.txt"]
    assert clinic.texts() == ["other"]
    cli("users", "resume", "ash")
    assert (empty(clinic), clinic.texts()) == ({}, ["other", "earlier"])


@pytest.mark.parametrize("failure", ["read-only", "unreadable"])
def test_a_stuck_directory_blocks_no_other_file_and_is_counted(clinic, monkeypatch, failure):
    for name in ("p1", "p2"):
        drop(clinic, f"{name}/a.csv", TABLE.format("ash", name))
    with monkeypatch.context() as patch:
        deny_access(patch, *((Path, "unlink") if failure == "read-only" else (os, "scandir")), "p1")
        tally, stuck_count = run_pass(clinic)
    assert (stuck_count, tally.total("refused"), "p2" in clinic.texts()) == (1, 1, True)
    assert (run_pass(clinic)[1], empty(clinic), sorted(clinic.texts())) == (0, {}, ["p1", "p2"])


def test_a_file_from_the_future_is_stored_at_once_and_deleted_after_the_quiet_period(clinic):
    path = drop(clinic.configured(), "a.csv", TABLE.format("ash", "words"))
    for seconds, expected_exists in ((0, True), (30, True), (61, False)):
        run_pass(clinic, hours=-8, seconds=seconds)
        assert (clinic.texts(), path.exists()) == (["words"], expected_exists)


def test_links_and_abandoned_downloads_count_as_stuck(clinic):
    partial = drop(clinic, "a.csv.part", TABLE.format("ash", "half"))
    partial.with_name("link.csv").symlink_to(partial)
    assert [run_pass(clinic, days=days)[1] for days in (0, 2)] == [1, 2]


def test_a_file_stays_if_its_rows_cannot_be_journaled(clinic):
    path = drop(clinic, "a.csv", TABLE.format("ash", "words"))
    (clinic.settings.home / "replay").touch()
    assert (run_pass(clinic)[1], path.exists(), clinic.texts()) == (1, True, ["words"])


def test_a_restored_database_gets_the_accepted_rows_back(clinic):
    clinic.enrol("elm")
    rows = "".join(f"{user},{user}1,2026-05-30 10:00,by {user}\n" for user in ("elm", "stranger"))
    drop(clinic, "a.csv", TABLE.format("ash", "s=0.9") + rows)
    assert empty(clinic) == {}
    assert b"stranger" not in read_files(clinic)
    simulate_restore(clinic)
    halting.set_state(clinic.database, clinic.settings, "elm", "paused", clinic.actor())
    assert [run_pass(clinic)[0].stored for _ in range(2)] == [{"new": 1}, {}]
    assert [alert.user for alert in clinic.run()] == ["ash"]
    halting.set_state(clinic.database, clinic.settings, "elm", None, clinic.actor())
    assert (empty(clinic), clinic.texts()) == ({}, ["s=0.9", "by elm"])


def test_deletion_erasure_and_retention_reach_the_journals(clinic):
    clinic.enrol("elm")
    rows = [("ash", "t1_deleted"), ("ash", "t1_kept"), ("elm", "t1_erased")]
    drop(clinic, "a.csv", "account,post_id,time,text\n" + "".join(f"{a},{i},2026-05-30,{i} text\n" for a, i in rows))
    run_pass(clinic)
    clinic.ingest(Gone("reddit", "t1_deleted", "ash", Reason.DELETED))
    run_pass(clinic)
    assert b"deleted" not in read_files(clinic)
    erase_user(clinic, "elm")
    assert b"elm" not in read_files(clinic)
    for days, expected_count in ((13, 1), (16, 0)):
        inbox.expire(clinic.database, clinic.settings, datetime.now(UTC) + timedelta(days=days))
        assert read_files(clinic).count(b"t1_kept text") == expected_count
    assert replay.JOURNAL_MARK not in clinic.everything()


def format_table(name, delimiter=","):
    """Both rows have an invalid time, so the file is rejected. The second row's id equals the numeric user code."""
    rows = [
        ("user", "post_id", "time", "text"),
        (name, "1", "soon", 'private,\n"words'),
        ("ash", "17", "soon", "stays"),
    ]
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows(rows)
    return stream.getvalue()


def format_json_lines(name):
    rows = [(name, "private words"), ("ash", "stays")]
    return "".join(json.dumps({"user": user, "id": 17, "time": "soon", "text": text}) + "\n" for user, text in rows)


ERASED_FILES = [
    ("17", "a.csv", format_table("17").encode(), True),
    ("17", "a.tsv", format_table("17.0", "\t").encode(), True),
    ("17", "a.jsonl", format_json_lines(17).encode(), True),
    ("小林", "a.csv", format_table("小林").encode("gbk"), True),
    ("小林", "a.jsonl", format_json_lines("小林").encode(), True),
    ("O'Neil, P", "a.csv", format_table("O'Neil, P").encode(), True),
    ("p-1", "a.csv", format_table("9,900,000,008").encode(), True),
    ("p-1", "a.csv", format_table("https://www.reddit.com/user/Wren_ZZ/", ";").encode(), True),
    ("p-1", "a.csv.gz", gzip.compress(format_table("u/wren_zz").encode()), False),
    ("小林", "a.csv", format_table("小林").encode("utf-16"), False),
    ("p-1", "P-1/comments.csv", EXPORT.replace("exported", "private words").encode(), False),
    ("p-1", "9900000008.csv", "id,bid,正文\n1,2,private words\n".encode(), False),
]


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
@pytest.mark.parametrize("arrives_after_erasure", [False, True])
@pytest.mark.parametrize(("user", "name", "content", "keeps_others"), ERASED_FILES, ids=range(len(ERASED_FILES)))
def test_no_file_keeps_an_erased_persons_rows(clinic, arrives_after_erasure, user, name, content, keeps_others):
    clinic.enrol(user, reddit="wren_zz", weibo="9900000008")
    if not arrives_after_erasure:
        path = drop(clinic, f"_set-aside/{name}", content)
    erase_user(clinic, user)
    if arrives_after_erasure:
        drop(clinic, name, content)
        run_pass(clinic)
        path = clinic.settings.inbox_folder / inbox.SET_ASIDE / name
    assert (path.exists(), b"stays" in read_files(clinic)) == (keeps_others, keeps_others)
    assert b"private" not in read_files(clinic)


def test_a_file_of_only_an_erased_person_is_dropped_and_counted(clinic):
    erase_user(clinic, "ash")
    drop(clinic, "a.csv", TABLE.format("ash", "words"))
    assert (+run_pass(clinic)[0].dropped, empty(clinic)) == ({Reason.ERASED: 1}, {})
