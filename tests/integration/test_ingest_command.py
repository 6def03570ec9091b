"""`monitor ingest` on tables: its report, `--column` and `--dry-run`."""

import json

import pytest


@pytest.fixture
def write_table(clinic, monkeypatch, tmp_path):
    """Enrol ash, and return a function that writes a table in which {time} is a consented time."""
    monkeypatch.setattr("monitor.clock.now", clinic.clock)
    clinic.enrol("ash")

    def write_file(content, name="posts.csv"):
        (path := tmp_path / name).write_text(content.replace("{time}", f"{clinic.ago(days=1).timestamp():.0f}"))
        return path

    return write_file


def test_a_dry_run_gives_the_real_counts_and_stores_nothing(clinic, cli, write_table):
    rows = ["author,time,text,reply", "ash,{time},Made soup,", "oak,{time},Theirs,Far from the usual", "ash,soon,Late,"]
    path = write_table("\n".join(rows))
    preview = cli("ingest", path, "--dry-run", code=1).stdout
    assert clinic.texts() == []
    result = cli("ingest", path, code=1)
    assert clinic.texts() == ["Made soup"]
    assert result.stdout.startswith("1 new, 0 updated, 0 already known, 1 skipped, 1 refused\n")
    assert result.stdout in preview
    for expected in ("author=author time=time text=text", "the column reply looks like text", "Rows read: 3"):
        assert (expected in preview, expected in result.stderr) == (True, True)
    assert ("Made soup" in preview, "  ash: 1\n" in preview, "Theirs" in preview) == (True, True, False)


def test_an_ambiguous_table_stores_nothing_until_a_column_is_named(clinic, cli, write_table):
    path = write_table("Author,Time,Text,Post Body\nash,{time},One,\nash,{time},Two,Three\n")
    assert "--column text=text or --column text=post_body" in cli("ingest", path, code=1).stderr
    assert "no column typo" in cli("ingest", path, "--column", "text=typo", code=1).stderr
    assert clinic.texts() == []
    cli("ingest", path, "--column", "title=Text", "--column", "text=Post Body")
    assert sorted(clinic.texts()) == ["One", "Two\n\nThree"]


def test_the_same_post_from_three_tools_is_one_post(clinic, cli, write_table):
    record = {"id": "cmt001", "author": "ash", "created_utc": "{time}", "body": "Made soup"}
    paths = (
        write_table("url,author,timestamp,comment,comment_id\n/r/x/,ash,{time},Made soup,1_1\n", "extractor.csv"),
        write_table(json.dumps({"data": [record]}), "listing.json"),
        write_table("account,time,text\nash,{time},Made soup\n"),
    )
    assert cli("ingest", *paths).stdout.startswith("1 new, 0 updated, 2 already known")
    assert clinic.texts() == ["Made soup"]


def test_a_removed_body_leaves_the_title_and_never_replaces_a_stored_body(clinic, cli, write_table):
    header = "id,author,created_utc,title,selftext\n"
    cli("ingest", write_table(f"{header}sub001,ash,{{time}},First,Body\n"))
    cli("ingest", write_table(f"{header}sub001,ash,{{time}},First,[removed]\nsub002,ash,{{time}},Second,[removed]\n"))
    assert sorted(clinic.texts()) == ["First\n\nBody", "Second"]


def test_file_options_need_a_path(cli):
    assert "apply only to files" in cli("ingest", "--dry-run", code=2).stderr
