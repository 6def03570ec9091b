"""A two-stage model. The first stage scores every segment of a post, and the second those that may matter."""

import math
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import structlog

from monitor.errors import ModelError
from monitor.models import encoder_files
from monitor.models.cascade import Flags, SegmentLogits, compute_probabilities, select_segments
from monitor.models.description import Calibration, Language, SecondStageConfig, output_of
from monitor.models.device import is_out_of_memory
from monitor.models.evidence import compute_sigmoid
from monitor.models.lexicon import lexicon
from monitor.models.model import Model
from monitor.models.passage import Span
from monitor.models.second_stage import SecondStage
from monitor.models.segments import split_segments
from monitor.models.spelling import normalize_spelling
from monitor.models.text import clean, prepare
from monitor.models.transliteration import translate_terms
from monitor.models.windows import Floats

RETRY_SECONDS = 20  # between attempts to load a second stage
FORCING_RISKS = {"suicide", "self_harm"}  # a lexicon term of these passes a segment on, whatever its first logits

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class ModelInput:
    """One text in each form that a model of one language reads."""

    text: str
    plain: str  # with spelling normalised and foreign key terms translated
    prepared: str  # for the first stage and the lexicon
    terms: dict[str, list[str]]  # by risk


@dataclass(frozen=True, slots=True)
class Prediction:
    probabilities: dict[str, float]  # by class
    regions: dict[str, Span]  # by output, its strongest segment; none for a model that does not segment posts
    stage: int = 1
    reduced: bool = False


def create_input(text: str, normalized: str, language: Language) -> ModelInput:
    """`normalized` is `normalize_spelling(text)`, which the caller may share between languages."""
    plain = translate_terms(normalized, language)
    prepared = prepare(clean(plain), language)
    return ModelInput(text, plain, prepared, lexicon(language).find(prepared))


class CascadeModel:
    """Loads the second stage when a segment first needs it. Without `may_download`, only from files already fetched."""

    def __init__(
        self,
        first_stage: Model,
        config: SecondStageConfig,
        directory: Path,
        encoder_directory: Path | None,
        *,
        may_download: bool,
    ) -> None:
        self.first_stage, self.description, self.config = first_stage, first_stage.description, config
        self.directory, self.encoder_directory, self.may_download = directory, encoder_directory, may_download
        self.second_stage: SecondStage | None = None
        self.failure: str | None = None  # why the second stage last did not load or score
        self.retry_at, self.lock = -math.inf, threading.Lock()

    def load_second_stage(self) -> SecondStage | None:
        with self.lock:
            if self.second_stage or time.monotonic() < self.retry_at:
                return self.second_stage
            locate = encoder_files.fetch_encoder if self.may_download else encoder_files.find_encoder
            try:
                if not (files := locate(self.config.encoder, self.encoder_directory)):
                    return None  # the process's EncoderFetcher reports why
                device, language = self.first_stage.runner.device, self.description.language
                self.second_stage, self.failure = (
                    SecondStage(self.config, language, self.directory, files, device),
                    None,
                )
            except Exception as error:  # whatever the cause, the first stage must go on scoring
                self._record_failure(error)
                self.retry_at = time.monotonic() + RETRY_SECONDS
            return self.second_stage

    def _record_failure(self, error: Exception) -> None:
        if is_out_of_memory(error):
            self.failure = f"Out of memory for {self.config.encoder.name}, which needs 1 GB. Free or add memory."
        else:  # another error's message could quote a post
            self.failure = str(error) if isinstance(error, ModelError) else f"It failed with {type(error).__name__}."
        log.warning("detection_reduced", language=self.description.language, cause=self.failure)

    def _run_second_stage(self, stage: SecondStage, texts: Sequence[str]) -> Floats:
        """Return logits [texts, outputs], with NaN for each text on which the stage raises an error."""
        try:
            return stage.compute_logits(texts)
        except Exception as error:
            if len(texts) == 1:
                self._record_failure(error)
                return np.full((1, len(stage.outputs)), np.nan, np.float32)
        halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
        return np.concatenate([self._run_second_stage(stage, half) for half in halves])

    def _split_post(self, post: ModelInput) -> list[tuple[Span, ModelInput]]:
        if len(spans := split_segments(post.text)) == 1:
            return [((0, len(post.text)), post)]
        texts, language = (post.text[start:end] for start, end in spans), self.description.language
        return list(zip(spans, (create_input(text, normalize_spelling(text), language) for text in texts), strict=True))

    def compute_logits(
        self, posts: Sequence[ModelInput], outputs: Collection[str]
    ) -> tuple[SegmentLogits, list[Span], Flags]:
        """Return the logits of the posts' segments, each segment's span, and whether it was passed on."""
        split_posts = [self._split_post(post) for post in posts]
        spans, segments = map(list, zip(*(pair for pairs in split_posts for pair in pairs), strict=True))
        evidence = self.first_stage.evidence([segment.prepared for segment in segments], with_suspects=False)
        calibrations = self.description.calibration
        first = {name: evidence.logits(name, calibrations.get(name, Calibration())) for name in evidence.network}
        is_passed = np.zeros(len(segments), bool)
        if policies := {output: policy for output, policy in self.config.policies.items() if output in outputs}:
            is_forced = [not FORCING_RISKS.isdisjoint(segment.terms) for segment in segments]
            is_passed = select_segments(first, policies) | is_forced
        second = np.full((len(segments), len(self.config.policies)), np.nan, np.float32)
        if is_passed.any() and (stage := self.load_second_stage()):
            second[is_passed] = self._run_second_stage(stage, [segments[n].plain for n in np.flatnonzero(is_passed)])
        counts = np.array([len(pairs) for pairs in split_posts])
        return SegmentLogits(first, dict(zip(self.config.policies, second.T, strict=True)), counts), spans, is_passed

    def predict_posts(
        self, posts: Sequence[ModelInput], outputs: Collection[str], first_stage_only: bool
    ) -> list[Prediction]:
        logits, spans, is_passed = self.compute_logits(posts, () if first_stage_only else outputs)
        is_scored = ~np.isnan(np.stack(list(logits.second.values()))).any(axis=0)
        is_reduced, stages = logits.flag_posts(is_passed & ~is_scored), 1 + logits.flag_posts(is_scored)
        probabilities, strongest = {}, {}
        for name in (name for name in logits.first if output_of(name) in outputs):
            if policy := self.config.policies.get(name):
                pooled = logits.pool_segments(name, policy)
                full, reduced = (compute_probabilities(pooled, x) for x in (policy.anchors, policy.reduced_anchors))
                probabilities[name] = np.where(is_reduced, reduced, full).tolist()
                strongest[name] = logits.find_strongest_segments(name, policy).tolist()
            else:
                probabilities[name] = compute_sigmoid(logits.average_segments(logits.first[name])).tolist()
        return [
            Prediction(
                {name: values[index] for name, values in probabilities.items()},
                {name: spans[indices[index]] for name, indices in strongest.items()},
                int(stages[index]),
                bool(is_reduced[index]),
            )
            for index in range(len(posts))
        ]
