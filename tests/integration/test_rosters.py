"""Rosters as survey tools and Chinese centres write them. All people are invented."""

import csv
import io

import openpyxl
import pytest
from support import consent, lines

HEADER = "user,reddit,consent_date,consent_ref"
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{index}""}}"' for index in range(8))
QUESTIONS = (
    "Start Date,Response Type,Response ID,Do you consent to the monitoring of your posts?,Your study code,"
    "What is your Reddit username?,Date of consent,Form number"
)
RESPONSES = (
    "2026-03-01 10:00,Survey Preview,R_0,Yes,test,test_zz,2026-03-01,none\n"
    '2026-03-25 10:00,IP Address,R_1,"Yes, I consent",p-1,https://old.reddit.com/user/Ash_ZZ/comments/,2026-03-25,f1\n'
    "2026-03-25 11:00,IP Address,R_2,I do not consent,,,,\n"
)
NUMBERED = "StartDate,Status,ResponseId,Q1,Q2,Q3,Q4,Q5"
NAMED = "StartDate,Status,ResponseId,Q1,user,reddit,consent_date,consent_ref"
REDCAP = (
    "record_id,redcap_event_name,reddit_username,consent_yn,consent_date,consent_version,consent_form_id,"
    "consent_training,consent_form_complete,phq_total\n"
    "p-1,baseline_arm_1,u/ash_zz,1,2026-03-25,3,f1,0,2,12\np-1,week_4_arm_1,,,,,,,,9\np-2,baseline_arm_1,,0,,3,,1,2,\n"
)
REDCAP_LABELS = (
    "Record ID,Event Name,Reddit username,Do you agree to take part?,Date of consent,Consent form number,Complete?,"
    "Complete?\np-1,Baseline,ash_zz,Yes,2026-03-25,f1,Complete,Complete\np-1,Week 4,,,,,,Complete\n"
    "p-2,Baseline,,No,,,Complete,\n"
)


@pytest.fixture
def import_text(tmp_path, cli):
    def run(content, *options, code=0, suffix=".csv"):
        path = tmp_path / f"people{suffix}"
        if suffix == ".xlsx":
            workbook = openpyxl.Workbook()
            for row in csv.reader(io.StringIO(content)):
                workbook.active.append(row)
            workbook.save(path)
        else:
            path.write_text(content, encoding="utf-8")
        return cli("users", "import", path, *options, code=code)

    return run


def list_users(cli, *fields):
    return [tuple(user[name] for name in fields) for user in lines(cli("users", "list", "--format", "jsonl").stdout)]


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (f"{NAMED}\n{QUESTIONS}\n{IMPORT_IDS}\n{RESPONSES}", ".csv"),
        (f"{NUMBERED}\n{QUESTIONS}\n{IMPORT_IDS}\n{RESPONSES}", ".csv"),
        (f"{NAMED}\n{QUESTIONS}\n{RESPONSES}", ".xlsx"),
        (f"{NUMBERED}\n{QUESTIONS}\n{RESPONSES}", ".xlsx"),
        (REDCAP, ".csv"),
        (REDCAP_LABELS, ".csv"),
    ],
    ids=["qualtrics", "qualtrics-numbered", "qualtrics-xlsx", "qualtrics-numbered-xlsx", "redcap", "redcap-labels"],
)
def test_a_survey_export_enrols_only_those_who_said_yes(cli, import_text, content, suffix):
    result = import_text(content, suffix=suffix)
    assert result.stdout == "1 enrolled, 0 updated, 0 unchanged, 0 refused, 1 declined, 1 skipped\n"
    assert list_users(cli, "user", "reddit", "consent_date", "consent_ref") == [("p-1", "ash_zz", "2026-03-25", "f1")]


@pytest.mark.parametrize(
    "header",
    [
        "学号,姓名,微博UID,同意日期,知情同意书编号,是否同意,截止日期",
        "1、您的学号：,2、姓名,3、微博主页链接（必填）,签署日期,同意书编号,您是否同意监测您的微博？,有效期至",
    ],
)
def test_chinese_headings_are_read_and_reported(cli, import_text, header):
    result = import_text(f"{header}\n0017,青禾,https://weibo.com/u/9900000007?from=x,2026年3月25日,甲1,同意,2099/1/1\n")
    assert list_users(cli, "user", "weibo", "consent_until") == [("0017", "9900000007", "2099-01-01")]
    assert "姓名" in result.stderr.partition("not read")[2]


def test_a_missing_column_is_named_and_can_be_given(cli, import_text):
    content = "学号,姓名,微博UID,同意日期\n17,青禾,9900000007,2026-03-25\n"
    assert "lacks the column consent_ref. Add it, or name it with --column" in import_text(content, code=1).stderr
    import_text(content, "--column", "consent_ref=学号")
    assert list_users(cli, "user", "consent_ref") == [("17", "17")]


@pytest.mark.parametrize(
    ("header", "message", "option"),
    [
        ("study_id,participant_id,reddit,consent_date,consent_ref", "could each be user", "user=study_id"),
        (f"{HEADER},I have read the sheet and agree", "may record consent", "consent=I have read the sheet and agree"),
        (f"{HEADER},consent_to_interview", "may record consent", "consent="),
        (f"{HEADER},consent_form", "unknown column consent_form", "consent_from="),
    ],
)
def test_unclear_columns_enrol_nobody_until_an_option_settles_them(cli, import_text, header, message, option):
    row = "p-1,p-2,ash,2026-03-25,f1" if "study_id" in header else "p-1,ash,2026-03-25,f1,"
    row += "yes" if "may record" in message else ""
    assert message in import_text(f"{header}\n{row}\n", code=1).stderr
    assert list_users(cli, "user") == []
    import_text(f"{header}\n{row}\n", "--column", option)
    assert list_users(cli, "user") == [("p-1",)]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("name,notes\na,b\n", [], "lacks the column user and consent_date and consent_ref and reddit or weibo"),
        (HEADER, ["--column", "user=code"], "no column code"),
        (HEADER, ["--column", "colour=user"], "FIELD"),
        (f"{HEADER},reddit", [], "column reddit twice"),
    ],
)
def test_wrong_columns_are_named(import_text, content, options, message):
    assert message in import_text(content, *options, code=1).stderr


def test_only_a_clear_yes_enrols(cli, import_text):
    yes, no = (
        ["Yes", "y", "TRUE", "1", "1.0", "是", "我同意。", "I agree"],
        ["No", "0", "否", "不同意", "I don't agree"],
    )
    unclear = ["", "2", "maybe", "yes?", "yes but only Reddit", "同意部分", "-1", "n/a", "not sure"]
    rows = [f"p{index:02},u{index},2026-03-25,f,{answer}" for index, answer in enumerate([*yes, *no, *unclear])]
    result = import_text("\n".join([f"{HEADER},consent", *rows]), code=1)
    assert f"{len(unclear)} refused, {len(no)} declined" in result.stdout
    assert "row 17: consent must be yes or no; got 'maybe'" in result.stderr
    assert list_users(cli, "user") == [(f"p{index:02}",) for index in range(len(yes))]


@pytest.mark.parametrize("row", ["ash,,,,no", "other,u/ASH,not a date,,no"])
def test_a_no_from_an_enrolled_user_is_reported_until_they_are_withdrawn(settings, cli, import_text, row):
    cli("users", "add", *consent("ash"))
    assert "declines consent, but 'ash' is enrolled" in import_text(f"{HEADER},consent\n{row}\n", code=1).stderr
    cli("users", "withdraw", "ash")
    assert "1 declined" in import_text(f"{HEADER},consent\n{row}\n").stdout


def test_a_uid_in_exponent_notation_needs_all_its_digits(cli, import_text):
    rows = "p-1,9.900000007E+09,2026-03-25,f\np-2,9.90001E+09,2026-03-25,f\n"
    assert "row 3: weibo" in import_text(f"user,weibo,consent_date,consent_ref\n{rows}", code=1).stderr
    assert list_users(cli, "weibo") == [("9900000007",)]


def test_a_no_and_a_yes_from_one_user_enrol_nobody(cli, import_text):
    result = import_text(f"{HEADER},consent\nash,,,,no\nash,ash,2026-03-25,f,yes\n", code=1)
    assert ("row 2 has the same user" in result.stderr, list_users(cli, "user")) == (True, [])


def test_a_filled_template_imports(cli, import_text, tmp_path):
    header = cli("users", "export-template").stdout
    assert import_text(f"{header}p-1,ash,,2026-03-25,f1,,,,,\n").stderr == ""
    cli("users", "export-template", "--output", path := tmp_path / "template.xlsx")
    workbook = openpyxl.load_workbook(path)
    workbook.active.append(["007", None, "9900000007", "2026-03-25", "f2"])
    workbook.save(path)
    assert "exists" in cli("users", "export-template", "--output", path, code=1).stderr
    cli("users", "import", path)
    assert list_users(cli, "user") == [("007",), ("p-1",)]
