"""Each parser reads back what was written, and refuses anything else with an InputError."""

import csv
import io
import json
import re
import zipfile
from compression import zstd
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from html import escape

import openpyxl
import pytest
from hypothesis import assume, example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from monitor import jsonlines, settings
from monitor.errors import InputError
from monitor.sources import dates, files, json_tables, reddit, roster, weibo
from monitor.sources.post import ColumnReport, Dropped, Gone, Post, Reading, own_words, storable

UID, MID, BID = "9900000007", "3501756485200075", "z0JH2lOMb"
ASH = {"reddit": "ash_zz", "weibo": UID}
READING = Reading({platform: {handle} for platform, handle in ASH.items()}, ASH)
NOON = datetime(2026, 3, 25, 12, tzinfo=UTC)


def soup(*parts):
    """Text made mostly of what a parser looks for, which gets far deeper than random text."""
    return st.lists(st.sampled_from(parts) | st.characters(), max_size=12).map("".join)


instants = st.integers(1_200_000_000, 4_000_000_000).map(lambda epoch: datetime.fromtimestamp(epoch, UTC))
days = st.dates(date(1990, 1, 1), date(2999, 1, 1))
names = st.from_regex(r"[A-Za-z0-9_-]{3,20}", fullmatch=True)
uids = st.integers(10**4, 10**12 - 1).map(str)
mids = st.integers(34 * 10**14, 99 * 10**14).map(str)
texts = soup(*'",;\t|\n\\ ', "word", "&amp;", "😀", "好").map(lambda text: f"a{storable(text)}z".replace("\r", ""))
json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.sampled_from([UID, MID, BID]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["id", "_id"]), inner),
    max_leaves=3,
)
date_soup = soup(
    *"-/.: T+Z年月日点分",
    "2026",
    "0001",
    "9999",
    "03",
    "25",
    "99",
    "下午",
    "UTC",
    "CST",
    "Mar",
    "e9",
    "2026-03-25 12:00",
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode(errors="surrogatepass"))
    return path


def read(path):
    return [item for item in files.read(path, READING, lambda _: None) if not isinstance(item, ColumnReport)]


def read_or_refuse(path):
    """Whatever is read can be stored."""
    found = []
    with suppress(InputError):
        found.extend(item for item in files.read(path, READING, lambda _: None) if not isinstance(item, ColumnReport))
    for item in found:
        assert isinstance(item, Post | Gone | Dropped)
        if isinstance(item, Post):
            assert (item.created_at.tzinfo, storable(item.text + item.post_id)) == (UTC, item.text + item.post_id)
    return found


def table(rows, separator=",", ending="\n"):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=ending).writerows(rows)
    return text.getvalue()


def bid_of(mid):
    def digits(number, places):
        return "".join(weibo.BASE62[number // 62**place % 62] for place in reversed(range(places)))

    return digits(int(mid[:2]), 1) + digits(int(mid[2:9]), 4) + digits(int(mid[9:]), 4)


@given(days, st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y年%m月%d日", "%d %B %Y", "%b %d, %Y"]))
def test_a_day_survives_its_spellings(day, form):
    assert dates.day(day.strftime(form)) == day


@given(days, st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"]))
def test_a_day_is_refused_exactly_when_it_can_be_read_two_ways(day, form):
    if day.day <= 12 and day.day != day.month:
        with pytest.raises(InputError, match="ambiguous"):
            dates.day(day.strftime(form))
    else:
        assert dates.day(day.strftime(form)) == day


@given(instants, st.integers(-48, 56), st.sampled_from(["%Y-%m-%dT%H:%M:%S%z", "%a %b %d %H:%M:%S %z %Y"]))
def test_a_time_with_an_offset_or_in_seconds_is_one_instant_in_any_zone(at, quarters, form):
    spellings = (at.astimezone(timezone(timedelta(minutes=15 * quarters))).strftime(form), f"{at.timestamp():.0f}")
    assert {dates.instant(typed, weibo.BEIJING) for typed in (*spellings, f"{spellings[1]}123")} == {at}


@hypothesis_settings(max_examples=1000)
@given(date_soup)
def test_any_text_is_a_date_or_is_refused(typed):
    with suppress(InputError):
        assert isinstance(dates.day(typed), date)
    with suppress(InputError):
        assert dates.instant(typed, weibo.BEIJING).tzinfo is UTC


@given(names, st.sampled_from(["{}", "u/{}", "/u/{}", "@{}", "https://old.reddit.com/user/{}/comments?sort=new"]))
def test_a_reddit_name_survives_its_spellings(name, form):
    assert reddit.handle(form.format(name)) == name.lower()


@given(uids, st.sampled_from(["{}", "{}.0", "{:,}", "https://weibo.com/u/{}?from=x", "m.weibo.cn/profile/{}"]))
def test_a_uid_survives_its_spellings(uid, form):
    assert weibo.handle(form.format(int(uid))) == uid


@given(
    soup("u/", "/", "reddit.com", "weibo.com/", "https://", "ash", UID, "?", ".0", ","),
    st.sampled_from([reddit, weibo]),
)
def test_a_handle_that_was_read_reads_as_itself(typed, platform):
    with suppress(InputError):
        found = platform.handle(typed)
        assert (found.isascii(), platform.handle(found)) == (True, found)


@given(mids, st.sampled_from(["{:d}\t", "{:d}", "{:.14E}", "{:.5E}", "{:.2E}"]))
def test_a_weibo_id_is_rebuilt_however_a_spreadsheet_rounded_it(mid, form):
    assume(int(mid[:2]) < 62)
    assert weibo.post_id(form.format(int(mid)), bid_of(mid)) == mid


@given(soup(MID, BID, "E+15", ".", "'", "0", "3"), soup(BID, "z", "0"))
def test_any_weibo_id_has_a_time_or_is_refused(cell, bid):
    with suppress(InputError):
        assert weibo.created_at(weibo.post_id(cell, bid)).year >= 1990


@given(soup("//@甲:", "@", "...", "全文", "转发微博", "\u200b", "\r\n", "\x00", "好"), st.text())
def test_nothing_of_a_repost_chain_is_the_persons_own(own, theirs):
    assume(not own.rstrip().endswith("/"))
    text, cut = weibo.own_text(own)
    assert weibo.own_text(f"{own}//@别人:{theirs}") == (text, cut)
    assert storable(text) == text


@given(soup(">", "\n", " ", "!", "<", "_", "word"))
def test_blanking_quotes_moves_no_word(text):
    assert all(kept in (written, " ") for kept, written in zip(own_words(text, "reddit"), text, strict=True))


@given(st.lists(texts, max_size=5, min_size=1), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.data())
def test_a_plain_table_gives_back_its_posts(folder, written, separator, ending, data):
    order = data.draw(st.permutations(range(4)))
    rows = [
        ["Account", "Post ID", "Time", "Text"],
        *(["ash_zz", f"t1_{n}", NOON, text] for n, text in enumerate(written)),
    ]
    content = data.draw(st.sampled_from(["", "\ufeff", "Posts\n\n"])) + table(
        ([row[n] for n in order] for row in rows), separator, ending
    )
    assert read(saved(folder / "plain.csv", content)) == [
        Post("reddit", f"t1_{n}", "ash_zz", NOON, text) for n, text in enumerate(written)
    ]


@hypothesis_settings(max_examples=25)
@given(texts.filter(lambda text: text.replace("\n", "").isprintable()), instants)
def test_a_workbook_gives_back_its_post(folder, text, at):
    book = openpyxl.Workbook()
    for row in (["account", "post_id", "time", "text"], ["ash_zz", "t1_a", at.replace(tzinfo=None), text]):
        book.active.append(row)
    book.save(folder / "plain.xlsx")
    assert read(folder / "plain.xlsx") == [Post("reddit", "t1_a", "ash_zz", at, text)]


def export(path, text, at=NOON):
    rows = [["id", "permalink", "date", "body"], ["k1", "/r/x/comments/a/b/k1/", f"{at:%F %T} UTC", text]]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("comments.csv"), table(rows), zipfile.ZIP_DEFLATED)
    return path


@given(texts, instants)
def test_reddits_export_gives_back_its_post(folder, text, at):
    assert read(export(folder / "export.zip", text, at)) == [Post("reddit", "t1_k1", "ash_zz", at, text)]


@pytest.mark.parametrize("kind", ["zip", "xlsx", "zst"])
@hypothesis_settings(max_examples=3)
@example(byte=255)
@given(byte=st.integers(0, 255))
def test_a_packed_file_with_a_damaged_byte_is_read_or_refused(folder, kind, byte):
    export(folder / "whole.zip", "words")
    openpyxl.Workbook().save(folder / "whole.xlsx")
    saved(folder / "whole.zst", zstd.compress(b"account,post_id,time,text\nash_zz,t1_a,2026-03-25,words\n"))
    whole = (folder / f"whole.{kind}").read_bytes()
    for place in range(len(whole))[-90:]:  # where an archive has its index
        path = saved(folder / f"damaged.{kind}", whole[:place] + bytes([byte]) + whole[place + 1 :])
        assert sum(isinstance(item, Post) for item in read_or_refuse(path)) <= 1


@given(texts, instants, st.booleans(), st.booleans())
def test_a_dump_gives_back_its_post_however_it_is_escaped(folder, text, at, as_html, as_ascii):
    assume(as_html or "&" not in text)  # as typed, &amp; cannot be told from an escaped &
    record = {
        "id": "k1",
        "author": "Ash_ZZ",
        "created_utc": at.timestamp(),
        "body": escape(text, quote=False) if as_html else text,
    }
    path = saved(folder / "dump.ndjson", json.dumps(record, ensure_ascii=as_ascii) + "\n")
    assert read(path) == [Post("reddit", "t1_k1", "ash_zz", at, text)]


RECORDS = [
    ("{}", {"account": "ash_zz", "post_id": "t1_a", "time": "2026-03-25", "text": "words", "platform": "reddit"}),
    ("{}", {"_id": MID, "mblogid": BID, "content": "好", "user": {"_id": UID}, "url": ""}),
    ('{{"user": {{"id": 9900000007}}, "weibo": [{}]}}', {"id": MID, "bid": BID, "text": "好", "user_id": UID}),
    ('{{"weibo": [{}]}}', {"id": BID, "content": "好"}),
]


@pytest.mark.parametrize(("frame", "record"), RECORDS)
@given(data=st.data())
def test_a_json_record_with_any_values_costs_no_other(folder, frame, record, data):
    changed = record | data.draw(st.dictionaries(st.sampled_from(list(record)), json_values, max_size=2))
    content = frame.format(("\n" if frame == "{}" else ",").join(map(json.dumps, [record, changed, record])))
    first, _, last = read_or_refuse(saved(folder / f"{UID}.json", content))
    assert (type(first), first) == (Post, last)


@given(
    st.lists(st.dictionaries(st.text(), st.text() | st.integers()), max_size=4), st.sampled_from([None, 1]), st.data()
)
def test_a_json_list_that_is_cut_off_gives_the_items_before_the_cut(records, indent, data):
    whole, found = json.dumps(records, indent=indent), []
    assert list(json_tables._decode_values(whole, 0)) == records
    with pytest.raises(InputError, match="cut off"):
        found.extend(json_tables._decode_values(whole[: data.draw(st.integers(1, len(whole) - 1))], 0))
    assert found == records[: len(found)]


@given(st.lists(st.text()), st.binary(max_size=8))
def test_json_lines_give_their_texts_before_any_damage(folder, written, tail):
    content = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in written).encode() + tail
    found = []
    with suppress(InputError):
        found.extend(record["text"] for record in jsonlines.records(saved(folder / "texts.jsonl", content), "text"))
    assert found == written


labels = texts.filter(str.isprintable).map(roster.label)
people = st.fixed_dictionaries(
    {"user": labels, "consent_date": days, "consent_ref": labels, "weibo": uids},
    optional={"reddit": names.map(lambda name: f"{name.lower()}_zz"), "consent_until": days, "cohort": labels},
)


@given(
    st.lists(people, max_size=3),
    st.permutations(list(roster.FIELDS)),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-16", "gb18030"]),
)
def test_a_roster_gives_back_its_people(folder, enrolled, columns, separator, encoding):
    rows = [
        [name.replace("_", " ").title() for name in columns],
        *([one.get(name) for name in columns] for one in enrolled),
    ]
    path = saved(folder / "roster.csv", table(rows, separator).encode(encoding))
    assert [(row.details, row.problem) for row in roster.read(path, encoding)] == [(one, "") for one in enrolled]


@given(soup(*'",\n\x00', "ash_zz", "2026-03-25", UID, "none"))
def test_any_row_of_a_roster_has_storable_details_or_a_problem(folder, rows):
    path = saved(folder / "roster.csv", f"user,reddit,consent_date,consent_ref\n{rows}")
    for row in roster.read(path, "utf-8"):
        assert not (row.problem and row.details)
        assert all(storable(str(value)) == str(value) for value in row.details.values())


setting_values = soup(*"0123456789:./~-", "inf", "nan", "1e999", "true", "https://", "Asia", "cuda") | st.sampled_from(
    ["inf", "nan"]
)


@hypothesis_settings(max_examples=500)
@example(name="lease_seconds", value="inf", in_file=False)
@given(st.sampled_from(sorted(settings.Settings.model_fields.keys() - {"home"})), setting_values, st.booleans())
def test_any_value_of_a_setting_is_taken_or_refused_by_name(folder, name, value, in_file):
    path = saved(folder / "settings.toml", f"{name} = {json.dumps(value)}" * in_file)
    variables = {
        "MONITOR_HOME": str(folder),
        "MONITOR_CONFIG": str(path),
        f"MONITOR_{name.upper()}": value * (not in_file),
    }
    try:
        outcome = str(settings.load(variables))
    except InputError as error:
        outcome = str(error).lower()
    assert name in outcome or "not toml" in outcome
    assert not re.search("=(inf|nan) ", outcome)


@given(st.times(), st.sampled_from(["%H:%M", "%H:%M:%S"]))
def test_a_time_of_day_is_read_to_the_minute(folder, at, form):
    chosen = settings.load({"MONITOR_HOME": str(folder), "MONITOR_REPORT_TIME": at.strftime(form)})
    assert chosen.report_time == time(at.hour, at.minute)
