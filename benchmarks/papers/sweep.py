"""`pgcapsnet`'s fusion for each beta and K, with posts ranked by their lexicon terms as in the paper."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from sklearn.metrics import roc_auc_score

from monitor import clock
from monitor.evaluation.run import Trial
from monitor.models.lexicon import lexicon
from monitor.models.text import clean, prepare
from monitor.risk.fusion import Signal, fuse
from monitor.risk.rules import Rule

PUBLISHED = Rule(threshold=0.5, fusion="sum", top_k=8, min_posts=1, beta=0.4, ranking="lexicon")
BETAS, KS = (0, 0.2, 0.4, 0.6, 0.8, 1), (1, 2, 3, 5, 7, 8, 10, 15)


def table(trial: Trial) -> Iterator[str]:
    """The AUC over people."""
    signals, at_risk, now = defaultdict(list), {}, clock.now()
    for n, row in enumerate(trial.rows):
        hits = sum(map(len, lexicon("en").find(prepare(clean(row.text), "en")).values()))
        signals[row.person].append(Signal(n, 1, now, trial.scores[n, 0], hits))
        at_risk[row.person] = trial.truth[n, 0]
    yield "| Fusion | " + " | ".join(f"K {k}" for k in KS) + " |\n" + "| --- " * (len(KS) + 1) + "|"
    rules = {f"sum, beta {beta}": replace(PUBLISHED, beta=beta) for beta in BETAS}
    for name, rule in (rules | {"max": replace(PUBLISHED, fusion="max")}).items():
        scores = ([fuse(theirs, replace(rule, top_k=k)).score for theirs in signals.values()] for k in KS)
        yield f"| {name} | " + " | ".join(f"{roc_auc_score(list(at_risk.values()), s):.3f}" for s in scores) + " |"
