from dataclasses import replace

import pytest
from support import spelled_out

from monitor import formats
from monitor.models.score import UNSUPPORTED
from monitor.store import overview


@pytest.mark.parametrize(("unread", "state"), [(0, "collecting"), (2, "collecting"), (3, "unsupported language")])
def test_over_a_quarter_of_posts_in_another_language_shows_without_the_counts_too(clinic, unread, state):
    def scorer(texts):
        scores = zip(texts, spelled_out(texts), strict=True)
        return [replace(score, language=UNSUPPORTED) if text == "unread" else score for text, score in scores]

    clinic.enrol()
    clinic.enrol("elm")
    clinic.ingest(*["unread"] * unread, *["read"] * (8 - unread), clinic.post("unread", "elm"))
    clinic.score(scorer)
    with clinic.database.read() as connection:
        ash, elm = overview.sights(connection, clinic.now)
    assert (clinic.coverage(), clinic.user().posts_unsupported, elm.often_unsupported) == (state, unread, True)
    assert formats.record(clinic.user()) | formats.record(ash) == formats.record(clinic.user())
