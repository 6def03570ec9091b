"""Model-labelled grades for public posts whose own label is coarse or missing. A post is named by its digest alone."""

from functools import cache
from hashlib import blake2b
from pathlib import Path

from monitor.models.description import Language

FOLDER = Path(__file__).parent / "graded"
# The target for `acute` at each level of the C-SSRS. Level 3 names a method, with no intent to use it.
ACUTE_BY_LEVEL = (0.0, 0.01, 0.03, 0.35, 0.9, 1.0, 1.0)


@cache
def _load_grades(name: str) -> dict[str, tuple[int, int]]:
    lines = (line.split() for line in (FOLDER / f"{name}.txt").read_text(encoding="ascii").splitlines())
    return {digest: (int(first), int(second)) for digest, first, second in lines}


def apply_grades(text: str, language: Language, targets: dict[str, float]) -> dict[str, float] | None:
    """Return `targets` completed by the post's grades, or None if it has none. A graded `level` overrides no expert's.

    LANGUAGE.txt has `suicide` (0 none, 1 unclear, 2 passive or indirect, 3 active) and `mood` (0 not low, 1 low for
    now, 2 depressed). LANGUAGE-severity.txt has `level` (0 to 6, as in the C-SSRS) and `self_harm` (0 or 1).
    """
    digest = blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()
    grade, severity = (_load_grades(name).get(digest) for name in (language, f"{language}-severity"))
    if not (grade or severity):
        return None
    graded = dict(targets)
    if grade:
        suicide, mood = grade
        graded["suicide"] = (0.0, 0.01, 0.06)[mood] if suicide == 0 else (0.45, 0.85, 1.0)[suicide - 1]
        graded |= {"acute": (0.0, 0.03, 0.05, 0.3)[suicide], "self_harm": 0.0}
        if mood == 2:
            graded["depression"] = 1.0
        elif suicide >= 2 and not graded.get("depression"):
            graded.pop("depression", None)
        elif mood == suicide == 0:
            graded.setdefault("depression", 0.0)
    if severity:
        level, self_harm = severity
        graded.setdefault("suicide", (0.06, 0.85, 1.0)[min(level, 2)])
        if grade or "acute" not in graded:
            graded["acute"] = ACUTE_BY_LEVEL[level]
        graded["self_harm"] = float(self_harm)
    return graded
