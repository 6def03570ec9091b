"""Writes a model's card, with its figures on held-out posts."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from monitor.models.description import DEFAULT, Description
from monitor.risk.rules import BUILT_IN
from monitor.training.calibration import AT_RISK_POSTS, MONTHS, POSTS_A_MONTH, Values, alerted
from monitor.training.corpus import WRITTEN_SOURCE
from monitor.training.credits import CREDITS, GRADES_CREDIT
from monitor.training.labelled import Example

Predicted = dict[str, Values]


def _figures(held_out: Sequence[Example], predicted: Predicted) -> Iterator[str]:
    sources = np.array([post.source for post in held_out])
    yield "| Class | Source | Posts with it | Above 0.5 | Posts without | Above 0.5 | AUC |\n" + "| --- " * 7 + "|"
    for name, values in predicted.items():
        target = np.array([post.targets.get(name, np.nan) for post in held_out])
        for source in np.unique(sources):
            yes, no = values[(sources == source) & (target >= 0.9)], values[(sources == source) & (target <= 0.1)]
            cells = [f"{len(side):,} | {np.mean(side > 0.5):.3f}" if len(side) else "- | -" for side in (yes, no)]
            auc = f"{roc_auc_score([1] * len(yes) + [0] * len(no), [*yes, *no]):.3f}" if len(yes) and len(no) else "-"
            if len(yes) or len(no):
                yield f"| {name} | {source} | {' | '.join(cells)} | {auc} |"


def _true_share(recall: float, false_rate: float, prevalence: float) -> str:
    return f"{recall * prevalence / (recall * prevalence + false_rate * (1 - prevalence)):.0%}"


def _in_service(about: Description, held_out: Sequence[Example], predicted: Predicted) -> Iterator[str]:
    ordinary, real = (
        np.array(flags) for flags in zip(*((p.ordinary, p.source != WRITTEN_SOURCE) for p in held_out), strict=True)
    )
    risks = [risk for risk in BUILT_IN if risk in predicted]
    calibrated = [risk for risk in risks if about.calibration[risk].false_flag_rate]
    for risk in (risk for risk in risks if risk not in calibrated):
        yield f"\n`{risk}` is not calibrated against ordinary posts, so `monitor models use` refuses it."
    if not calibrated:
        return
    yield (
        f"\n## Simulated months\n\nEach of {MONTHS:,} months has {POSTS_A_MONTH} random held-out ordinary posts. "
        f"In a month at risk, {AT_RISK_POSTS['suicide']} is a real suicidal post, or {AT_RISK_POSTS['depression']} are "
        "real depressed ones. The thresholds are the defaults. Prevalence is the share of months at risk. "
        "Real people's moods run in spells, and some are troubled without being at risk, so expect more false alerts "
        "than this, above all for depression.\n"
    )
    yield "| Risk | False alerts in 100 months | Months at risk alerted | True alerts at 1% prevalence | At 10% |"
    yield "| --- " * 5 + "|"
    for risk in calibrated:
        positive = real & np.array([post.targets.get(risk, 0) >= 0.9 for post in held_out])
        false_rate = max(alerted(risk, predicted[risk][ordinary]), 1 / MONTHS)
        recall = alerted(risk, predicted[risk][ordinary], predicted[risk][positive])
        shares = " | ".join(_true_share(recall, false_rate, prevalence) for prevalence in (0.01, 0.1))
        yield f"| {risk} | {100 * false_rate:.2f} | {recall:.0%} | {shares} |"


def describe_data(source_counts: Mapping[str, int]) -> Iterator[str]:
    yield "## Data\n\n| Source | Posts | Origin | Labelled by | Licence |\n" + "| --- " * 5 + "|"
    for name, count in source_counts.items():
        yield f"| {name} | {count:,} | {' | '.join(CREDITS.get(name, ('-',) * 3))} |"
    if WRITTEN_SOURCE in source_counts:
        yield f"\n{GRADES_CREDIT}"


def describe_limits(about: Description, sources: Collection[str]) -> Iterator[str]:
    yield "- It is not clinically validated, and gives no diagnosis. A low score does not mean that someone is safe."
    if any(calibration.false_flag_rate for calibration in about.calibration.values()):
        yield "- Every figure per month is simulated, not taken from real timelines."
        yield "- The ordinary posts were never screened. A few are truly worrying, which caps the recall measured."
    if "distress-socialcd" in sources:
        yield "- No Chinese set labels depression, so that score is learnt from posts that show distress."
    if "emotion" in about.outputs:
        yield "- `emotion` is rough, and no alert depends on it."
    if about.words:
        yield "- Its vocabulary lists the words that two authors share. Treat the folder as you do the posts."


def write(
    about: Description,
    training: Sequence[Example],
    held_out: Sequence[Example],
    predicted: Predicted,
    epochs: int,
    seed: int,
) -> str:
    counts = Counter(post.source for post in training)
    teachers = " and ".join(f"`{name}`" for name in about.teachers)
    start = "word2vec vectors learnt from the data below"
    if about.encoder:
        start = (
            f"the first {about.encoder.layers} layers of " * (about.architecture == DEFAULT) + f"`{about.pretrained}`"
        )
    lines = [
        f"# Model {about.version}\n",
        f"`{about.architecture}` for `{about.language}` text, with the outputs {', '.join(about.outputs)}. "
        "It ranks posts for human review.\n",
        f"It starts from {start}, and was trained for {epochs} "
        f"epochs with seed {seed}"
        + f", on passages labelled by {teachers}, tuned on the data below" * bool(teachers)
        + ".\n",
        *describe_data(counts),
        "\n## Held-out posts\n",
    ]
    if held_out:
        lines.append("These were kept out of training and used for calibration, so fresh data may score lower.\n")
        lines += [*_figures(held_out, predicted), *_in_service(about, held_out, predicted)]
    else:
        lines.append("There were too few posts to hold any out.")
    return "\n".join([*lines, "\n## Limits\n", *describe_limits(about, counts)]) + "\n"
