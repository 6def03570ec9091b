"""Writes an empty roster."""

from pathlib import Path

import xlsxwriter

from monitor import formats
from monitor.errors import InputError

HINTS = {
    "user": "Required. A code such as p-017. It appears in messages, so do not use a name.",
    "reddit": "The Reddit name or profile link. Give this, weibo or both.",
    "weibo": "The Weibo uid or profile link. Give this, reddit or both.",
    "consent_date": "Required. The day that the person consented, as YYYY-MM-DD.",
    "consent_ref": "Required. Where the consent is on file.",
    "consent_from": "The first day whose posts are covered, as YYYY-MM-DD. By default, the consent date.",
    "consent_until": "The last day of monitoring, as YYYY-MM-DD.",
    "cohort": "A group, for thresholds and filters.",
    "case_worker": "The staff member who looks after the person.",
    "timezone": "The person's zone, such as Asia/Shanghai. By default, the service's.",
}
CSV_HEADER = ",".join(HINTS)


def _write_workbook(path: Path) -> None:
    """Cells are formatted as text, so that a spreadsheet program rounds no uid and drops no leading zero."""
    with formats.private_draft(path) as draft, xlsxwriter.Workbook(draft) as workbook:
        sheet = workbook.add_worksheet("Roster")
        sheet.set_column(0, len(HINTS) - 1, 22, workbook.add_format({"num_format": "@"}))
        sheet.write_row(0, 0, HINTS, workbook.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for index, (name, hint) in enumerate(HINTS.items()):
            prompt = {"validate": "any", "input_title": name, "input_message": hint}
            sheet.data_validation(0, index, sheet.xls_rowmax - 1, index, prompt)


def write_template(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists, and may be a roster that is filled in. Give --output a new name.")
    match path.suffix.lower():
        case ".xlsx":
            _write_workbook(path)
        case ".csv":
            with formats.private_file(path, "utf-8-sig") as stream:
                stream.write(f"{CSV_HEADER}\r\n")
        case _:
            raise InputError(f"--output must end in .csv or .xlsx; got {path}.")
