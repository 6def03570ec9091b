"""Each format of posts, as its tool writes it and as people save it."""

import json
import zipfile
from compression import zstd
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.sources import dates, files, roster, streams
from monitor.sources.post import ColumnReport, Dropped, Gone, Post, Reading, Reason

UID, MID, BID = "9900000007", "3501756485200075", "z0JH2lOMb"
POSTED = datetime(2012, 10, 16, 6, 1, 8, tzinfo=UTC)
NOON = datetime(2026, 3, 25, 12, tzinfo=UTC)
ASH = {"reddit": "ash_zz", "weibo": UID}
EXPORT = {
    "posts.csv": "id,permalink,date,ip,subreddit,title,body\n"
    "k1,/r/x/comments/k1/a/,2026-03-25 12:00:00 UTC,192.0.2.1,x,Hi,there\n",
    "comments.csv": "body,id,date,permalink,subreddit\n"
    "NA,1.20E+06,2026-03-25 12:00:00 UTC,/r/x/comments/k1/a/12e5/,x\n",
    "messages.csv": "id,permalink,thread_id,date,ip,from,to,subject,body\n"
    "m1,/m/1,t,2026-03-25 12:00:00 UTC,,a,b,s,secret\n",
    "notes_to_self.csv": "id,date,body\nn1,2026-03-25 12:00:00 UTC,secret\n",
    "ip_logs.csv": "date,ip\n2026-03-25 12:00:00 UTC,192.0.2.1\n",
    "gilded.csv": "",
}
EXPORTED = [Post("reddit", "t1_12e5", "ash_zz", NOON, "NA"), Post("reddit", "t3_k1", "ash_zz", NOON, "Hi\n\nthere")]


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    reading = Reading({platform: {handle} for platform, handle in ASH.items()}, people={"p-1": ASH}, **options)
    return [item for item in files.read(path, reading, lambda _: None) if not isinstance(item, ColumnReport)]


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_an_unpacked_export_gives_posts_and_comments_and_nothing_private(tmp_path):
    for name, content in EXPORT.items():
        (tmp_path / name).write_text(content)
    found = [item for path in files.find([tmp_path]) for item in read(path, owner=ASH)]
    assert [item for item in found if item != Dropped(Reason.PRIVATE)] == EXPORTED


def test_a_packed_export_gives_the_same(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "export.ZIP", "w") as archive:
        for name in sorted(EXPORT):
            archive.writestr(f"export/{name}", EXPORT[name])
    assert read(path, owner=ASH) == EXPORTED
    with pytest.raises(InputError, match="--user"):
        read(path)
    with pytest.raises(InputError, match="cut off"):
        read(path, path.read_bytes()[:-30], owner=ASH)


def test_private_messages_are_not_read_under_any_name(tmp_path):
    assert read(tmp_path / "comments.csv", EXPORT["messages.csv"], owner=ASH) == [Dropped(Reason.PRIVATE)]


def test_an_export_tells_of_a_deletion(tmp_path):
    content = EXPORT["comments.csv"].replace("NA", "[deleted]")
    assert read(tmp_path / "comments.csv", content, owner=ASH) == [Gone("reddit", "t1_12e5", "ash_zz", Reason.DELETED)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (f"{UID}.csv", f"微博id,微博正文\n微博id,微博正文\n{BID},早安\xa0[组图共3张]\xa0原图\xa0\n"),
        (f"{UID}.csv", f'微博id,微博正文\n{BID},"转发理由:早安//@甲:乙\n原始用户: 丙\n转发内容: 丁"\n'),
        (
            "a.json",
            json.dumps({"user": {"id": UID}, "weibo": [{"id": BID, "user_id": "", "content": "早安"}]}, indent=4),
        ),
        (
            "a.json",
            json.dumps({"weibo": [{"id": int(MID), "text": "早安", "retweet": {"text": "丁"}}], "user": {"id": UID}}),
        ),
        ("a.jsonl", json.dumps({"_id": MID, "content": "早安\u200b", "url": f"https://weibo.com/{UID}/{BID}"})),
        ("a.jsonl", json.dumps({"user": {"_id": UID}, "_id": MID, "content": "早安", "isLongText": True})),
        ("a.csv", f"账号;帖子ID;时间;内容\nweibo.com/u/{UID};{BID};2012年10月16日 下午2:01:08;早安\n"),
    ],
)
def test_every_weibo_format_gives_the_same_post(tmp_path, name, content):
    assert read(tmp_path / name, content) == [Post("weibo", MID, UID, POSTED, "早安")]


def test_a_json_document_may_be_one_long_line_and_keeps_what_precedes_damage(tmp_path):
    content = json.dumps({"user": {"id": UID}, "weibo": [{"id": MID, "text": "x" * 1000}] * 5000})
    path = tmp_path / "a.json"
    assert len(read(path, content)) == 5000
    path.write_text(content[:3000])
    found = []
    with pytest.raises(InputError, match="cut off"):
        found.extend(files.read(path, Reading({}), lambda _: None))
    assert [item.reason for item in found[:-1]] == [Reason.NOT_ENROLLED] * 2


@pytest.mark.parametrize(
    "content",
    [
        "account,post_id,time,text\nash_zz,t1_k1,2026-03-25T12:00:00Z,hello\n",
        "\ufeffPosts of March\n\nText;Post ID;Account;Time\n;;;\nhello;T1_K1;u/Ash_zz;25.03.2026 12:00\n",
        "author\tid\tdate\ttime\tbody\nhttps://www.reddit.com/user/Ash_zz/\tt1_k1\t3/25/2026\t8:00 PM GMT+8\thello\n",
        "user,id,created_utc,content\np-1,t1_k1,1774440000,hello\n",
        '{"account": "ash_zz", "post_id": "t1_k1", "created_utc": 1774440000000, "text": "hello"}\n\n',
    ],
)
def test_plain_tables_as_people_save_them(tmp_path, content):
    assert read(tmp_path / "posts.txt", content) == [Post("reddit", "t1_k1", "ash_zz", NOON, "hello")]


def test_a_time_without_a_zone_is_beijing_on_weibo_and_the_services_on_reddit(tmp_path):
    content = f"account,id,time,text\n{UID},1,2026-03-25 20:00,早\nash_zz,2,2026-03-25 13:00,hi\n"
    assert [post.created_at for post in read(tmp_path / "a.csv", content, zone=ZoneInfo("Europe/Paris"))] == [NOON] * 2


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("ash_zz,k1,03/04/2026 10:00,hi", "row 2: its column time is ambiguous"),
        ("ash_zz,k1,2026-03-25 09-05,hi", "its column time is ambiguous"),
        ("ash_zz,k1,yesterday,hi", "row 2: its column time is not a date"),
        ("ash_zz,k1,2026-03-25 10:00 CST,hi", "zone name"),
        (f"{UID},3.50176E+15,2012-10-16,早", "rounded by a spreadsheet"),
        ("9.9E+09,k1,2026-03-25,hi", "holds no Reddit name"),
        ("ash_zz,k1,2026-03-25,one, two", "more cells"),
    ],
)
def test_a_doubtful_row_is_refused_and_costs_no_other(tmp_path, row, cause):
    refused, kept = read(tmp_path / "a.csv", f"account,post_id,time,text\n{row}\nash_zz,k2,2026-03-25,fine\n")
    assert (refused.reason, kept.text) == (Reason.BROKEN, "fine")
    assert cause in refused.detail


def test_a_workbook_gives_every_sheet_and_refuses_a_rounded_id(tmp_path):
    header = ["Account", "Post ID", "Time", "Text"]
    first = [["March"], [], header, ["u/Ash_zz", "t1_k1", NOON.replace(tzinfo=None), 42]]
    second = [
        header,
        [int(UID), MID, "2012-10-16 14:01:08", "早安"],
        [int(UID), 3501756485200070, "2012-10-16", "晚安"],
    ]
    *kept, refused = read(workbook(tmp_path / "a.xlsx", first, second))
    assert kept == [Post("reddit", "t1_k1", "ash_zz", NOON, "42"), Post("weibo", MID, UID, POSTED, "早安")]
    assert "row 3: its id was rounded" in refused.detail
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "a.xlsx", "not a workbook")


def test_a_workbooks_empty_last_cell_is_an_empty_text(tmp_path):
    rows = [["account", "id", "time", "text"], ["ash_zz", "t1_k1", "2026-03-25 12:00"]]
    assert read(workbook(tmp_path / "a.xlsx", rows)) == [Post("reddit", "t1_k1", "ash_zz", NOON, "")]


def test_a_first_line_that_lacks_a_field_costs_only_itself(tmp_path):
    whole = {"_id": MID, "content": "早安", "user": {"_id": UID}}
    refused, kept = read(tmp_path / "a.jsonl", f"{json.dumps({'_id': MID})}\n{json.dumps(whole)}")
    assert (refused.reason, kept.text) == (Reason.BROKEN, "早安")


def test_a_roster_can_be_a_workbook(tmp_path):
    rows = [["Roster"], ["User", "Weibo", "Consent date", "Consent ref"], [17, int(UID), date(2026, 3, 4), "form"]]
    (row,) = roster.read(workbook(tmp_path / "people.xlsx", rows), "utf-8")
    assert row.details == {"user": "17", "weibo": UID, "consent_date": date(2026, 3, 4), "consent_ref": "form"}


def test_a_file_that_unpacks_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "UNPACKED_ALLOWANCE", 2**20)
    packed = zstd.compress(b'{"author": "oak", "created_utc": 1, "body": ""}' + b"\n" * 10**7)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        read(tmp_path / "a.zst", packed)


@given(st.datetimes(datetime(2006, 1, 13), datetime(2090, 1, 1)).filter(lambda at: at.day > 12), st.data())  # noqa: DTZ001
def test_a_time_survives_its_spellings(at, data):
    forms = ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%Y年%m月%d日 %H时%M分%S秒", "%c"]
    assert dates.instant(at.strftime(data.draw(st.sampled_from(forms))), UTC) == at.replace(microsecond=0, tzinfo=UTC)


HEADS = [
    "account,id,time,text\n",
    "微博id,微博正文\n",
    EXPORT["posts.csv"],
    '{"user": {"id": 1}, "weibo": [',
    '{"_id": ',
]
PARTS = [*'",\n{}[]:\x00', UID, MID, BID, "ash_zz", "2026-03-25", "null", "1e999", '"id"', '"text"', '"content"']


@given(st.sampled_from(HEADS), st.lists(st.sampled_from(PARTS) | st.text(max_size=3)), st.binary(max_size=2))
def test_no_content_crashes_a_reader(tmp_path_factory, head, parts, tail):
    try:
        found = read(tmp_path_factory.getbasetemp() / f"{UID}.csv", (head + "".join(parts)).encode() + tail, owner=ASH)
    except InputError:
        found = []
    assert all(isinstance(item, Post | Gone | Dropped) for item in found)


@pytest.mark.parametrize("last", ["I am 5'4\"", "no closing mark"])
def test_a_stray_quotation_mark_costs_only_its_own_row(tmp_path, last):
    rows = [
        "account\tid\ttime\ttext",
        'ash_zz\t1\t2026-03-25\t"so tired',
        "oak\t2\t2026-03-25\thi",
        f"ash_zz\t3\t2026-03-25\t{last}",
    ]
    refused, stranger, kept = read(tmp_path / "a.tsv", "\n".join(rows))
    assert (refused.detail[:31], stranger.reason, kept.text) == (
        "row 2: its quotation marks do n",
        Reason.NOT_ENROLLED,
        last,
    )


def test_naming_a_user_does_not_make_other_peoples_posts_theirs(tmp_path):
    content = "id,username,permalink,date,body\nk1,oak,/r/x,2026-03-25,not mine\nk2,,/r/x,2026-03-25,nor this\n"
    assert [item.reason for item in read(tmp_path / "a.csv", content, owner=ASH)] == [
        Reason.NOT_ENROLLED,
        Reason.BROKEN,
    ]
    with pytest.raises(InputError, match="not of the Weibo account"):
        read(tmp_path / "9900000001 (1).csv", f"id,bid,正文\n{MID},{BID},早\n", owner=ASH)


def test_a_table_is_not_taken_for_a_private_part_of_an_export(tmp_path):
    (tmp_path / "posts.csv").write_text(EXPORT["posts.csv"])
    content = "subject,post_id,time,body\n7,t1_k1,2026-03-25 12:00,hello\n"
    assert read(tmp_path / "more.csv", content, owner=ASH) == [Post("reddit", "t1_k1", "ash_zz", NOON, "hello")]
