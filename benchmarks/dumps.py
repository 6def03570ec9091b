"""Finding a few enrolled people in a large `.zst` dump, beside a loop of `json.loads` over its lines.

python -m benchmarks.dumps FOLDER_OF_POSTS
"""

import json
import sys
from collections.abc import Iterable
from compression import zstd
from pathlib import Path

from benchmarks import figures, posts
from benchmarks.service import measure, service
from monitor.sources.post import Post

LINES, AUTHORS, ENROLLED = 1_000_000, 50_000, 10
DELETED_EVERY = 17
# The other fields of a comment in the dumps of recent years.
_NULLS = """approved_at_utc approved_by associated_award author_flair_background_color author_flair_css_class
author_flair_template_id author_flair_text author_flair_text_color banned_by collapsed_because_crowd_control
collapsed_reason collapsed_reason_code comment_type distinguished likes mod_note mod_reason_by mod_reason_title
banned_at_utc num_reports removal_reason report_reasons top_awarded_type unrepliable_reason"""
_FLAGS = """archived author_is_blocked author_patreon_flair author_premium can_gild can_mod_post collapsed edited
is_submitter locked no_follow saved score_hidden send_replies stickied"""
_LISTS = "all_awardings author_flair_richtext awarders mod_reports treatment_tags user_reports"
_NUMBERS = "controversiality downs gilded score total_awards_received ups"
_USUAL = {
    name: value
    for names, value in ((_NULLS, None), (_FLAGS, False), (_LISTS, ()), (_NUMBERS, 0))
    for name in names.split()
} | {"author_flair_type": "text", "gildings": {}, "replies": "", "subreddit_id": "t5_b0", "subreddit_type": "public"}

PEER = """
import io, json, sys
from compression.zstd import ZstdFile
wanted, found = set(sys.argv[2:]), 0
for line in io.TextIOWrapper(ZstdFile(sys.argv[1]), "utf-8"):
    found += json.loads(line)["author"] in wanted
print(found)
"""


def _full_record(post: Post) -> dict[str, object]:
    record = posts.dump_record(post)
    derived = {"name": post.post_id, "author_fullname": f"t2_{post.author[-7:]}", "retrieved_on": record["created_utc"]}
    return _USUAL | record | derived | {"permalink": f"/r/sample/comments/b0/sample/{record['id']}/"}


def _pack(path: Path, records: Iterable[dict[str, object]]) -> None:
    with zstd.open(path, "wt", level=1, encoding="utf-8") as file:
        for number, record in enumerate(records):
            if number % DELETED_EVERY == 0:
                record |= {"author": "[deleted]", "body": "[deleted]"}
            file.write(json.dumps(record, sort_keys=True, separators=(",", ":")) + "\n")


def main(folder: Path) -> None:
    supply = posts.texts(folder, "reddit")
    wanted = [posts.handle(number * AUTHORS // ENROLLED) for number in range(ENROLLED)]
    figures.heading(f"Finding {ENROLLED} people in a .zst dump of {LINES:,} lines", "ingest", "json.loads")
    for kind, record in (
        ("Records with all of Reddit's fields", _full_record),
        ("Records of 7 fields", posts.dump_record),
    ):
        with service() as bench:
            _pack(dump := bench.folder / "RC.zst", map(record, posts.invented(supply, LINES, AUTHORS)))
            bench.run(
                "users", "import", posts.write_roster(bench.folder / "people.csv", (("reddit", h) for h in wanted))
            )
            ours, peer = (
                bench.run("ingest", dump),
                measure([sys.executable, "-c", PEER, dump, *wanted], bench.environment),
            )
        if not ours.output.startswith(f"{int(peer.output):,} new"):
            raise RuntimeError(f"The peer found {peer.output.strip()} posts, but `ingest` says: {ours.output}")
        figures.row(kind, LINES / ours.seconds, LINES / peer.seconds, "/s", at_least=2)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
