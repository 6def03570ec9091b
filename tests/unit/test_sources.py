import csv
import json
from compression import zstd
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.sources import dates, files, post_tables, reddit, weibo
from monitor.sources.post import MAX_LINE_CHARACTERS, ColumnReport, Dropped, Gone, Post, Reading, Reason

COMMENT = {"id": "k1", "author": "Ash_zz", "created_utc": 1780000000, "body": "hello", "subreddit": "x"}
MID, BID = "3501756485200075", "z0JH2lOMb"
HEADER = "id,bid,正文,位置,日期\r\n"


def read(path, **options):
    reading = Reading({"reddit": {"ash_zz"}}, **options)
    return [item for item in files.read(path, reading, lambda _: None) if not isinstance(item, ColumnReport)]


def dump(*rows):
    """Return the items of `rows`, which follow the sample from which the dump's layout is resolved."""
    lines = [row if isinstance(row, str) else json.dumps(row) for row in [COMMENT, COMMENT, *rows]]
    with TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(post_tables, "SAMPLE_ROWS", 2)
        patch.setattr("monitor.sources.json_tables.HEAD_ROWS", 2)
        (path := Path(directory, "RC.ndjson")).write_text("\n".join(lines), encoding="utf-8", newline="")
        return read(path)[2:]


def test_a_comment_and_a_submission_with_one_id_are_two_posts():
    submission = {"id": "k1", "author": "ash_zz", "created_utc": "1780000000", "title": "Q&amp;A", "selftext": "Why?"}
    when = datetime(2026, 5, 28, 20, 26, 40, tzinfo=UTC)
    assert dump(COMMENT, submission) == [
        Post("reddit", "t1_k1", "ash_zz", when, "hello"),
        Post("reddit", "t3_k1", "ash_zz", when, "Q&A\n\nWhy?"),
    ]


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("a &amp;lt; b &gt; c", "a &lt; b > c"),
        ("R&D writes &amp;", "R&D writes &amp;"),
        ("nul\x00 half\ud83d pair\u2028🌻", "nul half pair\u2028🌻"),
    ],
)
def test_text_is_unescaped_once_and_made_storable(body, text):
    assert dump(COMMENT | {"body": body})[0].text == text


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (COMMENT | {"author": "stranger"}, Reason.NOT_ENROLLED),
        (COMMENT | {"author": "stranger", "crosspost_parent_list": [COMMENT]}, Reason.NOT_ENROLLED),
        (COMMENT | {"author": "[deleted]"}, Reason.DELETED),
        (COMMENT | {"_meta": {"was_deleted_later": True}}, Reason.DELETED),
        (COMMENT | {"body": "[removed]"}, Reason.REMOVED),
        (COMMENT | {"author": None}, Reason.NO_AUTHOR),
        (COMMENT | {"created_utc": "yesterday"}, Reason.BROKEN),
        (COMMENT | {"body": ["hello"]}, Reason.BROKEN),
        ('{"author":"ash_zz","body":"cut o', Reason.BROKEN),
        ('{"author":"stranger","body":"cut o' + json.dumps(COMMENT), Reason.BROKEN),
        ("[" * 100_000, Reason.BROKEN),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_row_that_is_left_out_costs_no_other(row, reason):
    first, second = sorted(dump(row, COMMENT), key=lambda item: isinstance(item, Post))
    assert (first.reason, second.text) == (reason, "hello")


json_values = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3)


@given(st.dictionaries(st.sampled_from([*COMMENT, "title", "selftext", "edited", "_meta", "name"]), json_values))
def test_no_record_crashes_the_dump_reader(changes):
    assert isinstance(*dump(COMMENT | changes), Post | Gone | Dropped)


@pytest.mark.parametrize(
    "cell", [MID, f"{MID}\t", "3.50176E+15", "3,5E+15", "3501756485200070", "3501756485200080", ""]
)
def test_a_rounded_weibo_id_is_rebuilt(cell):
    assert weibo.post_id(cell, BID) == MID


@pytest.mark.parametrize(("cell", "bid"), [("3.50176E+15", ""), ("3501756485200070", "#NAME?"), ("5.27292E+15", BID)])
def test_a_weibo_id_that_cannot_be_rebuilt_is_refused(cell, bid):
    with pytest.raises(InputError, match="damaged"):
        weibo.post_id(cell, bid)


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("我的话//@别人:别人的话...全文", ("我的话", False)),
        ("//@别人:别人的话", ("", False)),
        ("转发微博", ("", False)),
        ("写到一半 ...\n全文", ("写到一半", True)),
        ("读完了全文\u200b ", ("读完了全文", False)),
    ],
)
def test_only_own_weibo_words_are_kept(raw, expected):
    assert weibo.own_text(raw) == expected


@pytest.mark.parametrize(
    "content",
    [
        f'\ufeff{HEADER}{MID}\t,{BID},"早,\n安"\r\n',
        f'导出的微博\n\nID;BID;正文\n\n;;\n3,50176E+15;{BID};"早,\r\n安";;more;cells\n',
        f'id\tbid\t正文\r"{MID}\t"\t{BID}\t"早,\n安"\r\ufeffid\tbid\t正文',
    ],
)
def test_crawler_tables_as_people_save_them(tmp_path, content):
    (path := tmp_path / "9900000007 (1).csv").write_bytes(content.encode())
    assert read(path) == [Post("weibo", MID, "9900000007", datetime(2012, 10, 16, 6, 1, 8, tzinfo=UTC), "早,\n安")]


def test_a_table_that_is_cut_off_keeps_its_whole_rows(tmp_path):
    (path := tmp_path / "9900000007.csv").write_text(
        f'{HEADER}{MID},{BID},好\n{MID}\n{MID},{BID},"断', encoding="utf-8"
    )
    good, short, cut = read(path)
    assert (good.text, short.detail) == ("好", "row 3: it ends before the column 正文")
    assert "cut off" in cut.detail


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")))
def test_any_text_survives_a_crawler_table(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "9900000007.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "bid", "正文"), (MID, BID, text)])
    assert [post.text for post in read(path)] == [weibo.own_text(text)[0]]


def test_another_encoding_is_named_and_then_read(tmp_path):
    (path := tmp_path / "9900000007.csv").write_text(f"{HEADER}{MID},{BID},你好\n", encoding="gbk")
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert read(path, encoding="gbk")[0].text == "你好"


@given(
    st.sampled_from(["ash_zz", "ASH_zz", "stranger", "[deleted]"]),
    st.sampled_from([None, "ash_zz", "stranger"]),
    st.sampled_from([(",", ":"), (", ", ": ")]),
    st.sampled_from(["", "\n", "\r\n", " \n"]),
    st.text() | st.just('"author":"stranger"}'),
    st.booleans(),
)
def test_passing_over_strangers_loses_nothing_that_parsing_would_find(author, nested, separators, end, body, sort):
    record = COMMENT | {"author": author, "body": body, "a_parent": [{"author": nested}]}
    line = json.dumps(record, separators=separators, sort_keys=sort) + end
    (parsed,) = dump(line.replace('"author":', '"author" :'))  # which the filter does not match
    (found,) = dump(line)
    assert found == parsed or (author, found) == ("[deleted]", Dropped(Reason.NOT_ENROLLED))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_dumps_lines_can_end_in_any_way(tmp_path, end):
    rows = [COMMENT | {"id": f"k{n}", "author": name} for n, name in enumerate(["ash_zz", "stranger", "[deleted]"] * 2)]
    (path := tmp_path / "RC.ndjson").write_bytes(end.join(map(json.dumps, rows)).encode())
    first, *dropped, second, _, _ = read(path)
    assert (first.post_id, second.post_id) == ("t1_k0", "t1_k3")
    assert dropped == [Dropped(Reason.NOT_ENROLLED), Dropped(Reason.DELETED)]


def test_strangers_are_counted_up_to_the_damage(tmp_path):
    frame = zstd.compress((json.dumps(COMMENT | {"author": "stranger"}) + "\n").encode() * 5000)
    (path := tmp_path / "RC.zst").write_bytes(frame + frame[:8])
    items = []
    with pytest.raises(InputError, match="cut off"):
        items.extend(files.read(path, Reading({"reddit": {"ash_zz"}}), lambda _: None))
    assert sum(item.count for item in items[:-1] if item.reason is Reason.NOT_ENROLLED) == 5000


def test_a_packed_dump_that_is_cut_off_gives_its_whole_lines_and_then_says_so(tmp_path):
    frame = zstd.compress((json.dumps(COMMENT) + "\n").encode())
    (path := tmp_path / "RC.zst").write_bytes(frame * 2 + frame[:-4])
    found = []
    with pytest.raises(InputError, match="cut off"):
        found.extend(files.read(path, Reading({"reddit": {"ash_zz"}}), lambda _: None))
    assert [post.text for post in found[:-1]] == ["hello"] * 2


def test_an_endless_line_is_refused(tmp_path):
    (path := tmp_path / "RC.ndjson").write_text("{" * (MAX_LINE_CHARACTERS + 1))
    with pytest.raises(InputError, match="line 1 is over the limit"):
        read(path)


@pytest.mark.parametrize(
    "typed",
    [
        "2026-03-25",
        "2026/3/25",
        "2026年3月25日",
        "25.03.2026",
        "3/25/2026",
        "25 Mar 2026",
        "20260325",
        "2026-03-25 00:00:00",
    ],
)
def test_date_spellings(typed):
    assert dates.day(typed) == date(2026, 3, 25)


@pytest.mark.parametrize(
    "typed", ["03/04/2026", "March 2026", "2026", "25/03/26", "soon", "2026-02-30", "2026-25-03", "46106"]
)
def test_a_doubtful_date_is_not_guessed(typed):
    with pytest.raises(InputError, match="YYYY-MM-DD"):
        dates.day(typed)


@pytest.mark.parametrize(
    "typed", ["Ash_zz", "u/Ash_zz", "/u/ash_zz/", "https://old.reddit.com/user/Ash_zz/comments?x=1"]
)
def test_reddit_account_spellings(typed):
    assert reddit.handle(typed) == "ash_zz"


@pytest.mark.parametrize(
    ("parse", "typed"), [(reddit.handle, "r/garden"), (reddit.handle, "a b"), (weibo.handle, "9.9E+09")]
)
def test_what_is_no_account_is_refused(parse, typed):
    with pytest.raises(InputError):
        parse(typed)
