"""The shipped models on kinds of phrasing that word lists get wrong, at the default thresholds."""

import pytest
from phrasings import every_phrasing, suite
from servers import ROOT

from monitor.risk.priority import get_default_priority

LEAST_PER_KIND, LEAST_IN_ALL = 0.75, 0.93


@pytest.mark.parametrize("language", ["en", "zh"])
def test_each_kind_of_phrasing(language, shipped_scorer):
    shares = {}
    for label, kinds in suite(language).items():
        for kind, texts in kinds.items():
            flagged = [
                bool(get_default_priority(s.suicide, s.acute, None, s.reduced)) for s in shipped_scorer.score(texts)
            ]
            shares[kind] = flagged.count(label == "suicide") / len(texts)
    assert {kind: share for kind, share in shares.items() if share < LEAST_PER_KIND} == {}
    assert sum(shares.values()) / len(shares) >= LEAST_IN_ALL
    trained_on = "".join(
        path.read_text(encoding="utf-8") for path in (ROOT / "monitor/training/examples").rglob("*.txt")
    )
    assert not [text for text in every_phrasing([language]) if len(text) > 25 and text in trained_on]
