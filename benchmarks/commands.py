"""Every command that loads no model, and the case workers' pages: on a large service beside a small one.

python -m benchmarks.commands FOLDER_OF_POSTS
"""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import requests

from benchmarks import figures, filling, posts
from benchmarks.service import Service, free_port

SMALL, LARGE = 200, 10_000
ONE, ANOTHER, CARER = filling.user(1), filling.user(3), "carer-0"
CONSENT = "--consent-date 2020-01-01 --consent-ref benchmark"
# In an order in which each finds what it needs. The thresholds that make everyone due come last.
COMMANDS = f"""\
users add newcomer --reddit bench_newcomer {CONSENT}
users import {{scratch}}/people.csv
users list
users show {ONE}
users edit {ONE} --cohort cohort-2
users export {ONE}
users pause {ANOTHER}
users resume {ANOTHER}
users erase {ANOTHER} --yes
alerts list
alerts show 1
alerts ack 1
alerts resolve 1 --outcome referred
alerts export --format jsonl --output {{scratch}}/alerts
alerts export --format csv --output {{scratch}}/alerts
alerts export --format xlsx --output {{scratch}}/alerts
alerts export --format fhir --output {{scratch}}/alerts
staff add carer-1
staff edit carer-1 --move-to {CARER}
staff list
staff remove carer-1
status
audit
audit --user {ONE}
report --output {{scratch}}/report.html
report --case-worker {CARER} --output {{scratch}}/report.html
thresholds list
thresholds preview suicide 0.7
thresholds preview depression 0.3
thresholds set depression 0.3
thresholds unset depression""".splitlines()
PAGES = ("/", "/alerts/2", "/people", "/export.xlsx")
PASSWORD = "only for a benchmark"


def _sign_in(browser: requests.Session, link: str) -> None:
    for _ in range(600):
        with suppress(requests.ConnectionError):
            token = re.findall(r'name="csrf_token" value="([^"]+)"', browser.get(link).text)[0]
            browser.post(link, {"csrf_token": token, "password": PASSWORD, "again": PASSWORD}).raise_for_status()
            return
        time.sleep(0.1)
    raise RuntimeError("`monitor serve` did not start.")


def _pages(bench: Service) -> Iterator[tuple[str, float]]:
    """As a case worker with a hundred users sees them, the quickest of three times."""
    invitation = re.findall(r"/welcome/\S+", bench.run("staff", "add", CARER).output)[0]
    site = f"http://127.0.0.1:{(port := free_port())}"
    with bench.running("serve", "--port", port), requests.Session() as browser:
        browser.trust_env = False  # no proxy
        _sign_in(browser, site + invitation)
        for page in PAGES:
            replies = [browser.get(site + page, allow_redirects=False) for _ in range(3)]
            if (status := replies[0].status_code) != 200:
                raise RuntimeError(f"The page {page} gave {status}.")
            yield f"the page {page}", min(reply.elapsed.total_seconds() for reply in replies)


def _measure(supply: Sequence[str], people: int, *, postgres: bool) -> dict[str, float]:
    with filling.filled(supply, people, postgres=postgres) as bench:
        bench.run("run", "--once")
        filling.settle(bench)
        posts.write_roster(bench.folder / "people.csv", (("reddit", f"more_{n}") for n in range(people)))
        seconds = dict(_pages(bench))
        for command in COMMANDS:
            words = [word.format(scratch=bench.folder) for word in command.split()]
            codes = (0, 1) if command == "status" else (0,)  # no daemon runs
            seconds[re.split(r" --output| --reddit| \{", command)[0]] = bench.run(*words, codes=codes).seconds
    return seconds


def main(folder: Path) -> None:
    supply = posts.texts(folder)
    for name, postgres in filling.DATABASES.items():
        small, large = (_measure(supply, people, postgres=postgres) for people in (SMALL, LARGE))
        figures.heading(f"Commands and pages on {name}", f"{LARGE:,} users", f"{SMALL:,} users")
        for work, seconds in large.items():
            figures.row(work, 1000 * seconds, 1000 * small[work], "ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
