"""python -m benchmarks.papers DATA WORK [EXPERIMENT...]

Models are trained and scored by the product's own code, and kept in WORK, so a second run goes on where one stopped.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.papers import ablations, baselines, sweep
from benchmarks.papers.sets import EXPERIMENTS, Experiment
from monitor import logs, settings
from monitor.evaluation import run
from monitor.models.scorer import Scorer
from monitor.models.text import clean, prepare
from monitor.training import labelled, train
from monitor.training.course import Job

SHOWN = ("accuracy", "F1", "AUC")


def _row(name: str, trial: run.Trial) -> str:
    found = {figure.figure: figure for figure in run.over_posts(trial)}
    cells = (f"{100 * found[x].value:.1f} ± {50 * (found[x].high - found[x].low):.1f}" for x in SHOWN)
    return f"| {name} | {' | '.join(cells)} |"


def _lines(experiment: Experiment, data: Path, work: Path) -> Iterator[str]:
    work.mkdir(parents=True, exist_ok=True)
    train_file, test_file = (experiment.write(data, side, work / f"{side}.jsonl") for side in ("train", "test"))
    language, task, chosen = experiment.language, experiment.task, settings.load()
    posts = labelled.read_files([train_file], [], task, language)
    training, held_out = [post for post in posts if not post.held_out], [post for post in posts if post.held_out]
    yield f"| Model | {' | '.join(SHOWN)} |\n" + "| --- " * (len(SHOWN) + 1) + "|"
    for architecture, epochs in experiment.epochs.items():
        job, started = Job(language, [train_file], work / architecture, task, architecture, epochs), time.process_time()
        if not job.output.exists():
            train.run(job, chosen, lambda _: None)
        minutes = (time.process_time() - started) / 60
        trial = run.score(Scorer(chosen, job.output), task, [test_file])
        yield _row(f"`{architecture}` ({minutes:.0f} processor minutes)", trial)
    test = [prepare(clean(row.text), language) for row in trial.rows]
    for name, baseline in (("TF-IDF", baselines.tf_idf), ("TextCNN", baselines.text_cnn)):
        yield _row(name, replace(trial, scores=baseline(language, training, held_out, test)))
    if architecture == "multiscale-capsnet":
        for name, scores in ablations.each(job, training, held_out, test):
            yield _row(name, replace(trial, scores=scores))
    yield f"\n{len(training):,} posts to train on, {len(held_out):,} held out, {len(test):,} to test.\n"
    if any(row.person for row in trial.rows):
        yield from sweep.table(trial)


def main(data: Path, work: Path, names: list[str]) -> None:
    logs.configure("info")
    for name in names or EXPERIMENTS:
        if not (result := work / f"{name}.md").exists():
            result.write_text("\n".join(_lines(EXPERIMENTS[name], data, work / name)), encoding="utf-8")
        print(f"## {name}\n\n{result.read_text(encoding='utf-8')}\n", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
