import re

from servers import ROOT


def test_each_promise_names_tests_that_exist():
    sections = re.split(r"^## ", (ROOT / "docs/promises.md").read_text(encoding="utf-8"), flags=re.M)
    promises = [re.findall(r"^\| `(.+?)` \|(.+)", section, re.M) for section in sections if section[0].isdigit()]
    assert list(map(bool, promises)) == [True] * 8
    for path, listed in (row for rows in promises for row in rows):
        defined = re.findall(r"^def (test_\w+)", (ROOT / "tests" / path).read_text(encoding="utf-8"), re.M)
        assert set() < set(re.findall(r"`(.+?)`", listed)) <= set(defined), path
