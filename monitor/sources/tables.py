"""Tables as people save them: any common separator, titles above the header, empty rows, any header case."""

import csv
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice

from monitor.errors import InputError
from monitor.sources.post import MAX_LINE_CHARACTERS

HeaderScorer = Callable[[list[str]], int]  # 0 or False for a row that is not a header

SEPARATORS = ",;\t|"
LONGEST_HEADER = 20_000
_WORD_SEPARATOR = re.compile(r"[\s-]+")
UNDECODED = re.compile("[\udc80-\udcff]")
UNDECODED_MESSAGE = "it is not UTF-8. Name the file's encoding with --encoding"

csv.field_size_limit(MAX_LINE_CHARACTERS)


@dataclass(slots=True)
class Row:
    number: int  # as a spreadsheet program shows it
    cells: dict[str, str]
    surplus: bool = False  # it has values beyond the last named column
    problem: str = ""

    def require(self, *names: str) -> list[str]:
        if self.problem:
            raise InputError(self.problem)
        if missing := [name for name in names if name not in self.cells]:
            raise InputError(f"it ends before the column {missing[0]}")
        values = [self.cells[name] for name in names]
        if any(map(UNDECODED.search, values)):
            raise InputError(UNDECODED_MESSAGE)
        return values


@dataclass(slots=True)
class LineFilter:
    """Lets the consumer of a JSON Lines table skip lines before they are parsed."""

    skip_line: Callable[[str], bool] | None = None


@dataclass(frozen=True, slots=True)
class Table:
    names: list[str]
    rows: Iterator[Row]
    sheet: str = ""  # the ZIP member and sheet, as a prefix for messages
    row_unit: str = "row"  # what `Row.number` counts: "row", or in JSON "line" or "item"
    line_filter: LineFilter | None = None

    @property
    def is_json(self) -> bool:
        """JSON rows may have other keys than `names`, and their values are already checked for decoding errors."""
        return self.row_unit != "row"

    def locate_row(self, row: Row) -> str:
        return f"{self.sheet}{self.row_unit} {row.number}"


def names(cells: Iterable[str]) -> list[str]:
    return [_WORD_SEPARATOR.sub("_", cell.strip('\ufeff" \t\xa0').lower()) for cell in cells]


def _repeats_header(cells: list[str], header: list[str]) -> bool:
    """The substring test avoids normalising the cells of most rows."""
    return header[0].partition("_")[0] in cells[0].lower() and names(cells[:3]) == header[:3]


def body(header: list[str], first: int, records: Iterator[list[str]]) -> Iterator[Row]:
    """The rows below the header, without empty ones and repeats of the header."""
    for number in count(first):
        try:
            cells = next(records)
        except StopIteration:
            return
        except csv.Error as error:
            yield Row(number, {}, problem=f"its quotation marks do not pair up, or the file is cut off ({error})")
            continue
        if any(map(str.strip, cells)) and not _repeats_header(cells, header):
            yield Row(number, dict(zip(header, cells, strict=False)), any(map(str.strip, cells[len(header) :])))


class _Records(Iterator[list[str]]):
    """A stray quotation mark takes the rows below it for its cell's text. They are read again, as rows."""

    def __init__(self, lines: Iterator[str], separator: str, columns: int) -> None:
        self.lines, self.separator, self.columns = lines, separator, columns
        self.again, self.taken = deque[str](), list[str]()
        self.dated = re.compile(rf"(?:^|[{separator}]) ?(?:\d{{4}}[-/年]\d|\d\d?[./]\d\d?[./]\d{{4}}|1\d{{9}}\b)")
        self.reader = csv.reader(iter(self._line, None), delimiter=separator, skipinitialspace=True, strict=True)

    def _line(self) -> str | None:
        if (line := self.again.popleft() if self.again else next(self.lines, None)) is not None:
            self.taken.append(line)
        return line

    def _is_row(self, line: str) -> bool:
        return line.count(self.separator) >= max(self.columns - 1, 2) and bool(self.dated.search(line))

    def __next__(self) -> list[str]:
        self.taken.clear()
        try:
            cells = next(self.reader)
            if len(self.taken) > 1 and any(self._is_row(line) for cell in cells for line in cell.split("\n")[1:]):
                raise csv.Error("a cell holds other rows")
        except csv.Error:
            if any(map(self._is_row, self.taken[1:])):
                self.again.extendleft(reversed(self.taken[1:]))
                self.reader = csv.reader(iter(self._line, None), self.reader.dialect)
            raise
        return cells


def find_header[T](candidates: Iterable[tuple[list[str], T]], score_header: HeaderScorer) -> tuple[list[str], T] | None:
    """Return the first (names, position) pair with the highest positive score."""
    best = max(candidates, key=lambda candidate: score_header(candidate[0]), default=None)
    return best if best and score_header(best[0]) else None


def read_delimited(head: list[str], lines: Iterable[str], score_header: HeaderScorer, location: str = "") -> Table:
    """Parse `lines`, whose header is in `head`. Without a header, the table has no names and no rows."""
    candidates = (
        (names(next(csv.reader([line.strip("\r\n")], delimiter=separator), [])), (number, separator))
        for number, line in enumerate(head, 1)
        if len(line) < LONGEST_HEADER
        for separator in SEPARATORS
    )
    if not (match := find_header(candidates, score_header)):
        return Table([], iter(()), location)
    header, (number, separator) = match
    records = _Records(islice(lines, number, None), separator, len(header))
    return Table(header, body(header, number + 1, records), location)


def parse_column_options(options: Iterable[str], fields: Collection[str]) -> dict[str, str]:
    """Parse `--column FIELD=HEADER` values into {field: normalised header}. An empty header disables the field."""
    overrides: dict[str, str] = {}
    for option in options:
        field, separator, header = option.partition("=")
        field, header = names([field, header])
        if not separator or field not in fields:
            raise InputError(f"--column must be FIELD=HEADER with FIELD one of {', '.join(fields)}; got {option!r}.")
        if overrides.setdefault(field, header) != header:
            raise InputError(f"--column names two headers for the field {field}. Remove one.")
    return overrides
