from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support import START

from monitor.ingest import Intake
from monitor.sources.post import MAX_POST_CHARACTERS, Gone, Post, Reason
from monitor.store import deletions, fingerprints, post_notices, tables


def test_only_consented_posts_are_stored(clinic):
    clinic.enrol(consent_from=date(2026, 5, 1))
    clinic.enrol("elm", consent_until=date(2026, 5, 31))
    early, stranger, ended = (
        clinic.post("x", days=40),
        clinic.post("x", user="oak"),
        clinic.post("x", user="elm", days=0),
    )
    tally = clinic.ingest("covered", early, stranger, ended)
    assert tally.dropped == {Reason.BEFORE_CONSENT: 1, Reason.NOT_ENROLLED: 1, Reason.CONSENT_ENDED: 1}
    assert clinic.texts() == ["covered"]


def test_consented_days_are_whole_days_in_the_services_zone(clinic):
    clinic.settings = clinic.settings.model_copy(update={"timezone": ZoneInfo("Asia/Shanghai")})
    clinic.enrol(consent_from=date(2026, 6, 1), consent_until=date(2026, 6, 1))
    midnight = datetime(2026, 5, 31, 16, tzinfo=UTC)
    offsets = {"before": -1, "first": 0, "last": 86399, "after": 86400}
    clinic.ingest(*(replace(clinic.post(t), created_at=midnight + timedelta(seconds=s)) for t, s in offsets.items()))
    assert clinic.texts() == ["first", "last"]


def test_an_end_of_consent_beats_an_import_in_flight(clinic):
    clinic.enrol()
    intake = clinic.intake()
    intake.take([clinic.post("read before the end")], "test")
    clinic.edit(consent_until=date(2026, 5, 1))
    assert intake.finish().dropped == {Reason.CONSENT_ENDED: 1}
    assert clinic.texts() == []


def test_repeating_an_import_changes_nothing(clinic):
    clinic.enrol()
    posts = [clinic.post("tab\t back\\slash \\N 'quote' 花\r\n"), clinic.post("")]
    assert clinic.ingest(*posts, posts[0]).stored == {"new": 2, "known": 1}
    clinic.run()
    before = [clinic.rows(table) for table in tables.metadata.sorted_tables]
    assert clinic.ingest(*posts).stored == {"known": 2}
    assert [clinic.rows(table) for table in tables.metadata.sorted_tables] == before
    assert clinic.texts() == [post.text for post in posts]


def test_two_imports_at_once_store_each_post_once(clinic):
    for user in ("ash", "elm"):
        clinic.enrol(user)
    posts = [clinic.post("words", user) for user in ("ash", "elm") * 200]
    with ThreadPoolExecutor() as pool:
        tallies = list(pool.map(lambda order: clinic.ingest(*order), (posts, posts[::-1], posts[::2], posts[1::2])))
    assert sum(tally.stored["new"] for tally in tallies) == len(clinic.rows(tables.queue)) == 400


def test_a_blank_post_is_kept_but_not_scored_and_a_quote_raises_no_alert(clinic):
    clinic.enrol()
    clinic.ingest(" ", "", "> s=0.9\nmine")
    assert clinic.run() == []
    assert (clinic.user().posts, clinic.user().posts_scored, clinic.user().posts_pending) == (3, 1, 0)


def test_a_whole_copy_replaces_a_cut_one_and_never_the_reverse(clinic):
    clinic.enrol()
    cut, whole = clinic.post("it began", post_id="t1_a", truncated=True), clinic.post("it began s=0.9", post_id="t1_a")
    clinic.ingest(cut)
    assert clinic.run() == []
    assert clinic.ingest(whole).stored == {"updated": 1}
    assert clinic.ingest(cut).stored == {"known": 1}
    assert [post.text for post in clinic.run()[0].evidence] == [whole.text]


def test_an_old_file_does_not_undo_an_edit(clinic):
    clinic.enrol()
    first, second = clinic.post("a long first text", post_id="t1_a"), clinic.post("shorter", post_id="t1_a")
    clinic.ingest(first, second)
    assert clinic.ingest(first, second, first).stored == {"known": 3}
    dated = replace(first, text="dated edit", edited_at=clinic.now)
    clinic.ingest(dated, replace(dated, text="earlier edit", edited_at=clinic.now - timedelta(hours=1)))
    clinic.run()
    assert clinic.texts() == ["dated edit"]


def test_a_post_from_the_future_or_past_the_limit_is_refused(clinic):
    clinic.enrol()
    tally = clinic.ingest(clinic.post("soon", days=-2), "x" * (MAX_POST_CHARACTERS + 1), "fine")
    assert (tally.total("refused"), clinic.texts()) == (2, ["fine"])


def test_the_same_post_in_several_formats_is_one_post(clinic):
    clinic.enrol(weibo="9900000007")
    first = clinic.post("s=0.9\r\nwords", post_id="t1_a")
    weibo = Post("weibo", "5272919405155975", "9900000007", first.created_at, "早安[太开心]")
    clinic.ingest(first, weibo)
    again = [replace(first, post_id="a"), replace(first, text="s=0.9\nwords "), replace(weibo, text="早安")]
    assert clinic.ingest(*again).stored == {"known": 3}


def test_two_tables_that_number_their_rows_alike_do_not_overwrite_each_other(clinic):
    clinic.enrol()
    tally = clinic.ingest(clinic.post("first", post_id="1", days=1.5), clinic.post("second", post_id="1"))
    assert (tally.total("refused"), clinic.texts()) == (0, ["first", "second"])


def test_a_row_without_its_text_wipes_nothing(clinic):
    clinic.enrol()
    clinic.ingest(clinic.post("words", post_id="t1_a"), clinic.post("", post_id="t1_a"))
    assert clinic.texts() == ["words"]


@pytest.mark.parametrize(("order", "post_id"), [(1, "t1_a"), (-1, "t1_a"), (1, "a"), (-1, "a")])
def test_a_deleted_post_is_scored_once_and_then_erased_in_either_order(clinic, order, post_id):
    clinic.enrol()
    for item in [clinic.post("s=0.9", post_id=post_id), Gone("reddit", "t1_a", "ash", Reason.DELETED)][::order]:
        clinic.ingest(item)
    assert [(post.text, post.erased) for post in clinic.run()[0].evidence] == [("", "deleted before review")]
    for copy_id in (post_id, ""):
        copy = replace(clinic.post("s=0.9"), post_id=copy_id)
        assert clinic.ingest(copy).dropped == {Reason.DELETED: 1}
    assert (clinic.texts(), clinic.user().posts_pending) == ([""], 0)


def test_each_account_is_seen_up_to_its_own_newest_post(clinic):
    clinic.enrol(weibo="9900000007")
    clinic.enrol("elm")
    clinic.enrol("fir")
    clinic.wait(microseconds=250)
    weibo = Post("weibo", "5272919405155975", "9900000007", clinic.ago(days=9), "早安")
    clinic.ingest(*(clinic.post("x", days=days) for days in (5, 2, 7)), weibo, clinic.post("x", "elm", days=4))
    clinic.ingest(clinic.post("an older file", days=3), clinic.post("a newer one", "elm", days=1))
    assert {row.handle: (row.seen_until, row.posted_at) for row in clinic.rows(tables.accounts)} == {
        handle: (days and clinic.ago(days=days),) * 2
        for handle, days in {"ash": 2, "9900000007": 9, "elm": 1, "fir": None}.items()
    }


@pytest.mark.parametrize("post_id", ["007", "1e3", 'a"b\\c', "花🌻", "null", "{a,b}"])
def test_a_tables_own_id_is_known_again_whatever_it_holds(clinic, post_id):
    clinic.enrol()
    post = clinic.post("words", post_id=post_id)
    assert [clinic.ingest(post).stored for _ in range(2)] == [{"new": 1}, {"known": 1}]


def test_one_chunk_can_hold_new_known_edited_and_deleted_posts(clinic):
    clinic.enrol()
    known, edited, deleted, new = (clinic.post(f"post {n}", post_id=f"t1_{n}") for n in range(4))
    clinic.ingest(known, edited, deleted, Gone("reddit", deleted.post_id, "ash", Reason.DELETED))
    clinic.run()
    tally = clinic.ingest(new, deleted, replace(edited, text="changed"), known)
    assert (tally.stored, tally.dropped) == ({"new": 1, "updated": 1, "known": 1}, {Reason.DELETED: 1})
    assert sorted(post.text for post in clinic.lease().posts) == ["changed", "post 3"]


def test_an_edit_counts_from_when_it_was_made(clinic):
    for user in ("dated", "undated", "dated_later", "old_edit", "completed"):
        clinic.enrol(user)
    clinic.ingest(*(clinic.post("soup", user, 100, "t1_a") for user in ("dated", "undated", "old_edit")))
    clinic.ingest(clinic.post("s=0.9", "dated_later", 100, "t1_a"), clinic.post("", "completed", 100, "t1_a"))
    assert clinic.run() == []
    edit_times = {"dated": START, "undated": None, "dated_later": START, "old_edit": clinic.ago(days=99)}
    clinic.ingest(*(clinic.post("s=0.9", user, 100, "t1_a", edited_at=time) for user, time in edit_times.items()))
    clinic.ingest(clinic.post("s=0.9", "completed", 100, "t1_a"))
    expected = dict.fromkeys(("dated", "undated", "dated_later"), "urgent")
    assert {alert.user: alert.priority for alert in clinic.run()} == expected


def test_an_edit_outside_consent_is_dropped_and_one_inside_it_is_stored(clinic):
    clinic.enrol(consent_from=date(2026, 5, 1), consent_until=date(2026, 5, 30))
    late_edit = clinic.post("late", days=5, edited_at=START)
    covered_edit = clinic.post("covered", days=60, edited_at=clinic.ago(days=5))
    assert clinic.ingest(late_edit, covered_edit).dropped == {Reason.CONSENT_ENDED: 1}
    assert clinic.texts() == ["covered"]


def test_a_version_that_was_scored_but_not_assessed_survives_an_edit(clinic):
    clinic.enrol()
    clinic.ingest(clinic.post("s=0.9", post_id="t1_a"))
    clinic.score()
    clinic.ingest(clinic.post("soup", post_id="t1_a"))
    assert [(post.post_id, post.text) for post in clinic.run()[0].evidence] == [("t1_a", "s=0.9")]
    assert clinic.user().posts == 1
    assert clinic.ingest(Gone("reddit", "t1_a", "ash", Reason.DELETED)).erased == 1
    assert "s=0.9" not in clinic.everything()
    assert "t1_a" not in clinic.everything()


def test_a_deleted_post_without_a_score_is_erased_after_48_hours_with_a_notice(clinic):
    clinic.enrol()
    clinic.ingest(clinic.post("poison", deleted=True))
    for hours, expected_texts, expected_notices in ((47, ["poison"], {}), (1, [""], {"erased": 1})):
        clinic.wait(hours=hours)
        clinic.run()
        with clinic.database.write() as connection:
            deletions.erase_overdue(connection, clinic.now)
            assert post_notices.count_posts(connection, clinic.user().id) == expected_notices
        assert clinic.texts() == expected_texts


@pytest.mark.parametrize("post_id", ["1", "row-1", ""])
def test_a_row_number_is_no_identity(clinic, post_id):
    clinic.enrol()
    rows = [("s=0.9", 30.5), ("soup", 30.5), ("s=0.9", 1.5), ("s=0.9", 0.5)]
    posts = [replace(clinic.post(text, days=days), post_id=post_id) for text, days in rows]
    assert [clinic.ingest(post).stored for post in posts] == [{"new": 1}] * 4
    for copies in (posts, [replace(post, post_id="7") for post in posts]):
        assert clinic.ingest(*copies).stored == {"known": 4}


def test_rows_of_one_table_with_the_same_text_and_time_are_distinct(clinic):
    clinic.enrol()
    posts = [clinic.post("tired", post_id=str(number)) for number in range(3)]
    assert [clinic.ingest(*posts).stored for _ in range(2)] == [{"new": 3}, {"known": 3}]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("offset", [timedelta(seconds=23), timedelta(hours=7, seconds=23)], ids=["minute", "day"])
def test_a_post_without_an_id_matches_its_copy_with_the_platforms_id(clinic, order, offset):
    clinic.enrol()
    without_id = Post("reddit", "", "ash", clinic.ago(hours=18), "two  words")
    with_id = Post("reddit", "t1_a", "ash", without_id.created_at + offset, "two words")
    assert [clinic.ingest(post).stored for post in (without_id, with_id)[::order]] == [{"new": 1}, {"known": 1}]
    assert [(row.post_id, row.created_at) for row in clinic.rows(tables.posts)] == [("t1_a", with_id.created_at)]


def test_a_dry_run_gives_the_real_counts_and_stores_nothing(clinic, monkeypatch):
    monkeypatch.setattr("monitor.ingest.CHUNK_POSTS", 2)
    clinic.enrol()
    known, edited, deleted, new = (clinic.post(f"post {n}", post_id=f"t1_{n}") for n in range(4))
    clinic.ingest(known, edited, deleted)
    items = [new, known, replace(edited, text="changed"), clinic.post("x", "oak"), clinic.post("x", days=300), new]
    items.append(Gone("reddit", deleted.post_id, "ash", Reason.DELETED))
    before, intake = clinic.everything(), Intake(clinic.database, clinic.clock, dry_run=True)
    intake.take(items, "test")
    preview = intake.finish()
    assert (clinic.everything(), preview.by_user, preview.samples[0]) == (before, {"ash": 4}, ("ash", new))
    tally = clinic.ingest(*items)
    assert (preview.stored, preview.dropped, preview.erased) == (tally.stored, tally.dropped, tally.erased)
    assert tally.row_count == len(items)


@pytest.mark.parametrize("has_own_id", [True, False])
@pytest.mark.parametrize("comment_count", [1, 3])
def test_a_comment_stored_under_its_threads_id_is_not_duplicated(clinic, comment_count, has_own_id):
    clinic.enrol()
    comments = [
        clinic.post(f"comment {index}", days=9 - index, post_id=f"t1_cmt{index}", thread_id="t3_thread")
        for index in range(comment_count)
    ]
    for comment in comments:  # each overwrites the previous one
        clinic.ingest(replace(comment, post_id="t3_thread", thread_id=""))
        clinic.run()
    comments = [comment if has_own_id else replace(comment, post_id="") for comment in comments]
    assert clinic.ingest(*comments).stored["known"] >= 1
    assert clinic.ingest(*comments).stored == {"known": comment_count}
    assert clinic.texts().count(comments[-1].text) == 1


@pytest.mark.parametrize("text", ["a b\t\n\r\v\f\x1c\x1fc\0", "a\xa0b 花"])
def test_a_normalized_digest_ignores_all_whitespace(text):
    assert fingerprints.digest_normalized(text, "reddit") == fingerprints.digest_text("".join(text.split()))
