"""Writes a cascade's card, with its figures on held-out posts."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from monitor.models.description import Description, SecondStageConfig
from monitor.risk.priority import get_default_priority
from monitor.training.card import describe_data, describe_limits
from monitor.training.cascade.calibration import ValidationResult
from monitor.training.labelled import Example

LIMITS = (
    "- The thresholds were set on the ordinary posts above, which were never screened. A few are truly worrying.",
    "- `self_harm` is learnt almost wholly from model-written and model-labelled posts, and is measured on no others.",
    "- `depression` finds people who write about depression, which is not the same as people who have it.",
)


def _describe_groups(result: ValidationResult) -> Iterator[str]:
    scores = zip(*(result.probabilities[output].tolist() for output in ("suicide", "acute", "self_harm")), strict=True)
    priorities = np.array(
        [str(get_default_priority(suicide, acute, harm, False) or "") for suicide, acute, harm in scores]
    )
    columns = {
        "Reach the second stage": result.is_passed,
        "Urgent or same-day": priorities != "",
        "Urgent": priorities == "urgent",
        "`depression` above 0.5": result.probabilities["depression"] > 0.5,
    }
    yield f"| Group | Posts | {' | '.join(columns)} |\n" + "| --- " * (2 + len(columns)) + "|"
    for title, is_member in result.validation.get_groups().items():
        if is_member.any():
            shares = (f"{flags[is_member].mean():.2%}" for flags in columns.values())
            yield f"| {title} | {is_member.sum():,} | {' | '.join(shares)} |"


def write_card(
    description: Description,
    config: SecondStageConfig,
    posts: Sequence[Example],
    result: ValidationResult,
    epochs: int,
    seed: int,
) -> str:
    source_counts = Counter(post.source for post in posts if not post.held_out)
    lines = [
        f"# Model {description.version}\n",
        f"A two-stage cascade for `{description.language}` text, with the outputs {', '.join(description.outputs)}. "
        "It ranks posts for human review.\n",
        f"The first stage starts from the lowest layers of `{description.pretrained}`. The second is a LoRA adapter on "
        f"`{config.encoder.name}` at revision `{config.encoder.revision}`, "
        f"trained with `--epochs {epochs} --seed {seed}`. Both end in the capsule head.\n",
        *describe_data(source_counts),
        "\n## Held-out posts\n",
        "These were kept out of training and used for calibration, so fresh data may score lower. Priorities are those "
        "of the default settings. Written posts come from the same writer as the training examples, and so are easier "
        "than real ones.\n",
        *_describe_groups(result),
        "\n## Limits\n",
        *describe_limits(description, source_counts),
        *LIMITS,
    ]
    return "\n".join(lines) + "\n"
