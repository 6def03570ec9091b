"""The tables that collectors write, in every container: what each column means, and when a table is refused."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from compression import zstd
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest

from monitor.errors import InputError
from monitor.sources import column_names, files, json_tables, post_tables, streams, weibo
from monitor.sources.post import ColumnReport, Dropped, Gone, Post, Reading, Reason

UID, MID, BID = "9900000007", "3501756485200075", "z0JH2lOMb"
MID_TIME = datetime(2012, 10, 16, 6, 1, 8, tzinfo=UTC)
NOON, EPOCH = datetime(2026, 3, 25, 12, tzinfo=UTC), 1774440000
ASH = {"reddit": "ash_zz", "weibo": UID}
EXPORT_COMMENTS = "id,permalink,date,ip,body\n{0},/r/x/comments/p1/a/{0}/,2026-03-25 12:00:00 UTC,,Mine\n"


def read_items(path, content=None, owner=None, **columns):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    reading = Reading({platform: {handle} for platform, handle in ASH.items()}, owner, columns=columns)
    return [item for file in files.find([path]) for item in files.read(file, reading, lambda _: None)]


def read_posts(*arguments, **options):
    items = read_items(*arguments, **options)
    assert [item for item in items if isinstance(item, Dropped) and item.reason.outcome == "refused"] == []
    return [(item.post_id, item.created_at, item.text) for item in items if isinstance(item, Post)]


def encode_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def encode_workbook(*sheets):
    book = openpyxl.Workbook()
    for content in sheets:
        sheet = book.create_sheet()
        for row in csv.reader(io.StringIO(content)):
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parse_records(content):
    return [{key: value or None for key, value in row.items()} for row in csv.DictReader(io.StringIO(content))]


ENCODERS = {
    "csv": str.encode,
    "xlsx": encode_workbook,
    "jsonl": lambda content: "\n".join(map(json.dumps, parse_records(content))).encode(),
    "json": lambda content: json.dumps(parse_records(content), indent=1).encode(),
}
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}
COMMENT, SUBMISSION = ("t1_cmt001", NOON, "Mine"), ("t3_sub001", NOON, "Title\n\nBody")
WEIBO_POST = (MID, MID_TIME, "早安")
LAYOUTS = {
    "praw submissions": (
        f",id,title,selftext,author,send_replies,created_utc\n0,sub001,Title,Body,Ash_zz,True,{EPOCH}.0\n",
        [SUBMISSION],
    ),
    "praw comments with the thread's id": (
        f"id,post_id,author,body,send_replies,created_utc\ncmt001,sub001,ash_zz,Mine,True,{EPOCH}000\n",
        [COMMENT],
    ),
    "comments with the thread's title": (
        f"id,link_id,author,created_utc,title,body\ncmt001,t3_sub009,ash_zz,{EPOCH},Theirs,Mine\n",
        [COMMENT],
    ),
    "comments titled Comment": (
        "title,score,id,author,comms_num,created,body,timestamp\n"
        f"Title,1,sub001,ash_zz,0,{EPOCH}.0,Body,2026-03-25 14:00:00\n"
        f"Comment,1,cmt001,ash_zz,0,{EPOCH}.0,Mine,2026-03-25 14:00:00\n",
        [SUBMISSION, COMMENT],
    ),
    "concatenated submissions and comments": (
        f"id,author,created_utc,title,selftext,body\nsub001,ash_zz,{EPOCH},Title,Body,\ncmt001,ash_zz,{EPOCH},,,Mine\n",
        [SUBMISSION, COMMENT],
    ),
    "concatenated with separate ids": (
        "post_id,comment_id,author,created_utc,post_title,post_text,comment_text,subreddit\n"
        f"sub001,,ash_zz,{EPOCH},Title,Body,,x\nsub009,cmt001,ash_zz,{EPOCH},Theirs,,Mine,x\n",
        [SUBMISSION, COMMENT],
    ),
    "comments joined to their threads": (
        "id,title,selftext,author,created_utc,comment_id,comment_author,comment_body,comment_created_utc\n"
        f"sub009,Theirs,Too,oak,{EPOCH - 60},cmt001,ash_zz,Mine,{EPOCH}\n"
        f"sub001,Title,Body,ash_zz,{EPOCH},cmt008,oak,Theirs,{EPOCH + 60}\n"
        f"sub001,Title,Body,ash_zz,{EPOCH},cmt009,elm,Theirs,{EPOCH + 90}\n",
        [COMMENT, SUBMISSION],
    ),
    "comments joined to their threads, with one time": (
        "title,author,created_utc,comment_author,body\n"
        f"Theirs,oak,{EPOCH},ash_zz,Mine\nTitle,ash_zz,{EPOCH},oak,No\nTitle,ash_zz,{EPOCH + 9},elm,No\n",
        [("", NOON, "Mine"), ("", NOON, "Title")],
    ),
    "comments with only the thread's id": (
        f"post_id,title,author,created_utc,body\nsub009,Theirs,ash_zz,{EPOCH},Mine\nsub009,Theirs,oak,{EPOCH + 1},No\n",
        [("", NOON, "Mine")],
    ),
    "4CAT": (
        "thread_id,id,timestamp,body,subject,author,subreddit,parent,unix_timestamp\n"
        f"sub001,sub001,2026-03-25 13:00:00,Body,Title,ash_zz,x,,{EPOCH}\n"
        f"sub009,cmt001,2026-03-25 13:00:00,Mine,,ash_zz,x,t3_sub009,{EPOCH}\n",
        [SUBMISSION, COMMENT],
    ),
    "RedditExtractoR": (
        f"url,author,date,timestamp,golds,comment,comment_id\n/r/x/comments/sub009/a/,ash_zz,2026-03-25,{EPOCH},0,Mine,1_2\n",
        [("1_2", NOON, "Mine")],
    ),
    "snscrape": (
        "_type,author,body,date,id,parentId\n"
        "snscrape.modules.reddit.Comment,ash_zz,Mine,2026-03-25T12:00:00+00:00,t1_cmt001,t3_sub009\n",
        [COMMENT],
    ),
    "no id": ("account,time,text\nash_zz,2026-03-25 12:00,Mine\n", [("", NOON, "Mine")]),
    "row numbers": (f"id,author,created_utc,subreddit,body\n1,ash_zz,{EPOCH},x,Mine\n", [("1", NOON, "Mine")]),
    "a row number beside the id": (
        f"id,post_id,account,time,title,text\n1,t3_sub001,ash_zz,{EPOCH},Title,Body\n",
        [SUBMISSION],
    ),
    "weibo-search": (
        f"id,bid,user_id,用户昵称,微博正文,发布时间\n{MID},{BID},{UID},小溪,早安//@甲:乙,2012-10-16 14:01\n"
        f"{MID},{BID},9900000008,小山,别人的话,2012-10-16 14:01\n",
        [WEIBO_POST],
    ),
    "MediaCrawler": (
        "note_id,content,create_time,create_date_time,user_id,nickname\n"
        f"{MID},早安,1350396068,2012-10-16 14:01:08+08:00,{UID},小溪\n",
        [WEIBO_POST],
    ),
    "weibo-crawler of 2019, with HTML": (
        f"id,正文,原始图片url,日期\n{MID},早安//<a href='/n/甲'>@甲</a>:乙,,2012-10-16\n",
        [WEIBO_POST],
    ),
    "weibo-crawler with ids that hold no time": (
        "id,bid,正文,日期,完整日期\n5601234567890123,e3Ab9x,早安,2011-02-03,2011-02-03 12:00:00\n",
        [("5601234567890123", datetime(2011, 2, 3, 4, tzinfo=UTC), "早安")],
    ),
    "a database's key beside the submission's id": (
        f"_id,post_id,author,created_utc,title,selftext\n65f1c2aa9b1e8a0012ab34cd,sub001,ash_zz,{EPOCH},Title,Body\n",
        [SUBMISSION],
    ),
    "a comment that only its url marks": (
        f"id,author,created_utc,title,body,url\ncmt001,ash_zz,{EPOCH},Theirs,Mine,/r/x/comments/sub009/a/cmt001/\n",
        [COMMENT],
    ),
    "a submission that links to a comment": (
        f"id,author,created_utc,title,body,url\nsub001,ash_zz,{EPOCH},Title,Body,/r/x/comments/sub009/a/cmt009/\n",
        [SUBMISSION],
    ),
    "a date column and a time of day column": (
        "account,created_date,created_time,text\nash_zz,2026-03-25,12:00:00,Mine\n",
        [("", NOON, "Mine")],
    ),
    "a row of totals": (f"time,account,text,likes\n{EPOCH},ash_zz,Mine,3\nTotal:,,,3\n", [("", NOON, "Mine")]),
    "a Chinese row of totals": (f"账号,时间,正文\nash_zz,{EPOCH},Mine\n合计,,1条\n", [("", NOON, "Mine")]),
    "Weibo counts called comment": (
        f"uid,user_name,time,text,comment\n{UID},小溪,2012-10-16 14:01:08,早安,3\n",
        [("", MID_TIME, "早安")],
    ),
}


@pytest.mark.parametrize("suffix", ENCODERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_its_posts_in_each_container(tmp_path, layout, suffix):
    content, expected = LAYOUTS[layout]
    path = tmp_path / f"{UID}.{suffix}"
    assert read_posts(path, ENCODERS[suffix](content)) == expected
    assert read_items(path)[-1].unread == ()


@pytest.mark.parametrize("suffix", ENCODERS)
@pytest.mark.parametrize("compression", [*COMPRESSORS, "zip"])
def test_each_container_can_be_compressed(tmp_path, suffix, compression):
    content, expected = LAYOUTS["praw submissions"]
    compress = COMPRESSORS.get(compression, lambda data: encode_zip({f"a.{suffix}": data}))
    compressed = compress(ENCODERS[suffix](content))
    path = tmp_path / f"a.{suffix}.{compression}"
    assert read_posts(path, compressed) == expected
    with pytest.raises(InputError, match="cut off or damaged"):
        read_items(path, b"damaged" + compressed[9:-9])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("compression", COMPRESSORS)
def test_the_unpacked_size_is_limited(tmp_path, monkeypatch, compression, suffix):
    monkeypatch.setattr(streams, "UNPACKED_ALLOWANCE", 2**16)
    monkeypatch.setattr(streams, "UNPACKED_RATIO", 1)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        read_items(
            tmp_path / f"a.{suffix}.{compression}", COMPRESSORS[compression](b"account,time,text" + b"\n" * 2**18)
        )


def wrap_listing(*records):
    return {"kind": "Listing", "data": {"children": [{"kind": "t1", "data": record} for record in records]}}


RECORD = {"id": "cmt001", "author": "ash_zz", "created_utc": EPOCH, "body": "Mine", "link_title": "Their long title"}
THREAD = {"id": "sub009", "author": "oak", "created_utc": EPOCH, "title": "Theirs", "selftext": ""}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        RECORD,
        wrap_listing(RECORD),
        {"data": [RECORD]},
        {"posts": [THREAD], "comments": [RECORD]},
        [THREAD | {"comments": [RECORD]}],
        [wrap_listing(THREAD), wrap_listing(RECORD | {"author": "oak", "replies": wrap_listing(RECORD)})],
    ],
)
def test_json_wrappers_are_opened(tmp_path, document, indent):
    assert read_posts(tmp_path / "a.json", json.dumps(document, indent=indent)) == [COMMENT]


def test_a_thread_with_nested_comments_is_read_whatever_its_keys(tmp_path):
    comment = {"comment_id": "cmt001", "comment_author": "ash_zz", "comment_body": "Mine", "created_utc": EPOCH}
    thread = {"post_id": "sub001", "post_author": "ash_zz", "post_title": "Title", "post_text": "Body"}
    document = [thread | {"subreddit": "x", "created_utc": EPOCH, "comments": [comment | {"replies": []}]}]
    assert read_posts(tmp_path / "a.json", json.dumps(document)) == [SUBMISSION, COMMENT]


def test_a_wrappers_unknown_list_of_texts_is_refused(tmp_path):
    refused, post, _ = read_items(tmp_path / "a.json", json.dumps({"posts": [RECORD], "own_replies": [RECORD]}))
    assert (refused.reason, post.text) == (Reason.BROKEN, "Mine")
    assert "own_replies" in refused.detail


def test_a_row_with_words_is_not_a_row_of_totals(tmp_path):
    refused, _ = read_items(tmp_path / "a.csv", "text,time\nTotal despair,\n", {"reddit": "ash_zz"})
    assert refused.reason is Reason.BROKEN


def test_posts_beside_a_follower_count_are_not_profiles(tmp_path):
    content = f"account,time,words,followers\nash_zz,{EPOCH},Mine,12\n"
    assert read_posts(tmp_path / "a.csv", content, text="words") == [("", NOON, "Mine")]


def test_a_crawlers_file_beside_a_reddit_export_is_read(tmp_path):
    (tmp_path / "comments.csv").write_text(EXPORT_COMMENTS.format("cmt001"))
    (tmp_path / f"{UID}.csv").write_text(f"id,bid,正文\n{MID},{BID},早安\n", encoding="utf-8")
    assert read_posts(tmp_path, owner=ASH) == [WEIBO_POST, COMMENT]


def test_user_names_in_the_author_column_are_read_past_the_sample(tmp_path):
    row_count = post_tables.SAMPLE_ROWS + 5
    (path := tmp_path / "a.jsonl").write_text(f"{json.dumps(RECORD | {'author': 'p-017'})}\n" * row_count)
    reading = Reading({"reddit": {"ash_zz"}}, people={"p-017": {"reddit": "ash_zz"}}, columns={"author": "author"})
    assert sum(isinstance(item, Post) for item in files.read(path, reading, lambda _: None)) == row_count


def test_a_comment_keeps_the_thread_id_in_its_post_id_column(tmp_path):
    content = f"comment_id,post_id,author,created_utc,body\ncmt001,t3_sub009,ash_zz,{EPOCH},Mine\n"
    post, _ = read_items(tmp_path / "a.csv", content)
    assert (post.post_id, post.thread_id) == ("t1_cmt001", "t3_sub009")


def test_a_json_document_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(json_tables, "MAX_DOCUMENT_CHARACTERS", 100)
    with pytest.raises(InputError, match=r"limit of 100 characters.*JSON Lines"):
        read_items(tmp_path / "a.json", json.dumps([RECORD] * 2))


def test_keys_that_first_appear_after_the_sample_are_read(tmp_path):
    records = [RECORD | {"author": "oak"}] * (post_tables.SAMPLE_ROWS + 1)
    submission = THREAD | {"id": "sub001", "author": "ash_zz", "title": "Title", "selftext": "Body"}
    assert read_posts(tmp_path / "a.jsonl", "\n".join(map(json.dumps, [*records, submission]))) == [SUBMISSION]


@pytest.mark.parametrize(
    ("header", "row", "field", "column"),
    [
        ("author,time,text,content", f"ash_zz,{EPOCH},Other,Mine", "text", "content"),
        ("author,time,text,comment", f"ash_zz,{EPOCH},Mine,Checked", "text", "text"),
        ("author,time,selftext,body", f"ash_zz,{EPOCH},Other,Mine", "text", "body"),
        ("author,time,message", f"ash_zz,{EPOCH},Mine", "text", "message"),
        ("author,username,time,text", f"oak,ash_zz,{EPOCH},Mine", "author", "username"),
        ("author_y,time,text", f"ash_zz,{EPOCH},Mine", "author", "author_y"),
        ("author,time,timestamp,text", f"ash_zz,{EPOCH + 9000},{EPOCH},Mine", "time", "timestamp"),
        ("author,when,text", f"ash_zz,{EPOCH},Mine", "time", "when"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_option_that_settles_it(tmp_path, header, row, field, column):
    with pytest.raises(InputError, match=f"--column {field}={column}"):
        read_items(path := tmp_path / "a.csv", f"{header}\n{row}\n")
    assert read_posts(path, **{field: column}) == [("", NOON, "Mine")]


def test_a_title_that_several_authors_share_is_not_guessed_to_be_theirs(tmp_path):
    content = f"author,time,title,body\nash_zz,{EPOCH},Theirs,Mine\noak,{EPOCH},Theirs,No\n"
    with pytest.raises(InputError, match="--column title=;"):
        read_items(path := tmp_path / "a.csv", content)
    assert read_posts(path, title="") == [("", NOON, "Mine")]


def test_an_ambiguous_sheet_stops_the_whole_workbook(tmp_path):
    sheets = (LAYOUTS["no id"][0], f"author,time,text,content\nash_zz,{EPOCH},One,Two\n")
    (path := tmp_path / "a.xlsx").write_bytes(encode_workbook(*sheets))
    with pytest.raises(InputError, match="text and content"):
        next(files.read(path, Reading({"reddit": {"ash_zz"}}), lambda _: None))


def test_a_table_of_several_nicknames_is_not_the_owners(tmp_path):
    content = f"screen_name,time,text\n小溪,{EPOCH},早\n小山,{EPOCH},晚\n"
    with pytest.raises(InputError, match="screen_name seems to name several authors"):
        read_items(path := tmp_path / "a.csv", content, {"weibo": UID})
    assert len(read_posts(path, None, {"weibo": UID}, author="")) == 2


@pytest.mark.parametrize("filler_count", [0, post_tables.SAMPLE_ROWS + 5])
def test_an_unread_text_column_is_reported(tmp_path, filler_count):
    content = "author,time,text,reply,score\n" + f"oak,{EPOCH},Hi,,1\n" * filler_count
    report = read_items(tmp_path / "a.csv", f"{content}ash_zz,{EPOCH},,I have had enough,1\n")[-1]
    assert report == ColumnReport("", (("author", "author"), ("time", "time"), ("text", "text")), ("reply",))


def test_a_title_of_unknown_authorship_is_reported_and_can_be_read(tmp_path):
    content = f"author,time,post_title,body\nash_zz,{EPOCH},Title,Body\n"
    assert read_items(path := tmp_path / "a.csv", content)[-1].unread == ("post_title",)
    assert read_posts(path, title="post_title") == [("", NOON, "Title\n\nBody")]


@pytest.mark.parametrize("options", [("text",), ("colour=red",), ("text=a", "text=b"), ("id=a", "post_id=b")])
def test_an_invalid_column_option_is_refused(options):
    with pytest.raises(InputError, match="--column"):
        column_names.parse_overrides(options)


CRAWLER_FILES = {
    "users.csv": f"用户id,昵称,粉丝数,简介\n{UID},小溪,3,喜欢散步的人\n",
    "user_id_list.txt": f"{UID} 小溪\n",
    f"小溪/{UID}.csv": f"id,bid,正文\n{MID},{BID},早安\n",
    f"小溪/{UID}.txt": "用户信息：\n用户昵称：小溪\n",
    "小溪/小溪_comments.csv": f"id,weibo_id,created_at,user_screen_name,text\n{MID},{MID},2012-10-16,小山,别人的话\n",
    "creators.json": json.dumps([{"user_id": UID, "nickname": "小溪", "fans": 3}]),
}


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("owner", [None, ASH])
def test_a_crawlers_other_files_are_skipped(tmp_path, owner, is_zipped):
    (archive_path := tmp_path / "a.zip").write_bytes(encode_zip(CRAWLER_FILES))
    with zipfile.ZipFile(archive_path) as archive:
        archive.extractall(tmp_path / "extracted")
    assert read_posts(path := archive_path if is_zipped else tmp_path / "extracted", None, owner) == [WEIBO_POST]
    assert [item.reason for item in read_items(path) if isinstance(item, Dropped)] == [Reason.NOT_POSTS] * 5


@pytest.mark.parametrize("is_zipped", [False, True])
def test_only_the_posts_and_comments_of_a_split_export_are_opened(tmp_path, monkeypatch, is_zipped):
    members = {f"comments_{number}.csv": EXPORT_COMMENTS.format(f"cmt00{number}") for number in (1, 2)}
    private = dict.fromkeys(("messages.csv", "chat_history_1.csv", "drafts.csv"), LAYOUTS["no id"][0])
    (archive_path := tmp_path / "a.zip").write_bytes(encode_zip(members | private))
    with zipfile.ZipFile(archive_path) as archive:
        archive.extractall(tmp_path / "extracted")
    opened, open_stream = set(), files.containers.open_stream
    monkeypatch.setattr(files.containers, "open_stream", lambda m: opened.add(m.path.name) or open_stream(m))
    posts = read_posts(archive_path if is_zipped else tmp_path / "extracted", None, ASH)
    assert (posts, opened) == ([COMMENT, ("t1_cmt002", NOON, "Mine")], set(members))


def test_an_unreadable_zip_member_does_not_stop_the_others(tmp_path):
    (path := tmp_path / "a.zip").write_bytes(encode_zip({"notes.txt": "Hello", "a.csv": LAYOUTS["no id"][0]}))
    items = []
    with pytest.raises(InputError, match=r"notes\.txt: its format is unknown"):
        items.extend(files.read(path, Reading({"reddit": {"ash_zz"}}), lambda _: None))
    assert items[0].text == "Mine"


@pytest.mark.parametrize(
    ("title", "body", "expected"),
    [
        ("Title", "[removed]", Post("reddit", "t3_sub001", "ash_zz", NOON, "Title", truncated=True)),
        ("Title", "[deleted]", Post("reddit", "t3_sub001", "ash_zz", NOON, "Title", truncated=True, deleted=True)),
        ("[ Removed by Reddit ]", "[removed]", Dropped(Reason.REMOVED)),
        ("[deleted by user]", "[removed]", Gone("reddit", "t3_sub001", "ash_zz", Reason.DELETED)),
    ],
)
def test_a_title_outlives_its_body(tmp_path, title, body, expected):
    content = f"id,author,created_utc,title,selftext\nsub001,ash_zz,{EPOCH},{title},{body}\n"
    assert read_items(tmp_path / "a.csv", content)[0] == expected


@pytest.mark.parametrize(
    ("edited", "hours"), [(EPOCH + 3600, 1), ((EPOCH + 3600) * 1000, 1), (True, None), (1e99, None), ("later", None)]
)
def test_an_edit_time_in_any_unit_never_costs_the_post(tmp_path, edited, hours):
    post, _ = read_items(tmp_path / "a.jsonl", json.dumps(RECORD | {"edited": edited}))
    assert post.edited_at == (hours and NOON + timedelta(hours=hours))


@pytest.mark.parametrize(
    "text",
    [
        "该账号因主人太累将不再更新",
        "抱歉，此微博已被作者删除，作者也快撑不住了",
        "@小山我很难受：再见",
        "写不下去了...全文：我很难受",
        "好累//@小山 我很难受，再见",
        "心<a 碎了> <3 &amp;",
    ],
)
def test_no_weibo_pattern_deletes_the_persons_words(text):
    assert weibo.own_text(text) == (text, False)


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("抱歉，此微博已被作者删除。查看帮助: http://t.cn/zz", ("", False)),
        ("抱歉，由于作者设置，你暂时没有这条微博的查看权限哦。查看帮助：\n网页链接", ("", False)),
        ("该账号因被投诉违反法律法规和《微博社区公约》的相关规定，现已无法查看。查看帮助 网页链接", ("", False)),
        ('早<br />安<span class="url-icon"><img alt=[月亮] src="//a/b.png" /></span>&lt;3', ("早\n安[月亮]<3", False)),
        ('写到一半...<a href="/status/1">全文</a>', ("写到一半", True)),
        ("写到一半...全文： http://m.weibo.cn/1/2", ("写到一半", True)),
    ],
)
def test_weibos_notices_and_markup_are_removed(raw, expected):
    assert weibo.own_text(raw) == expected
