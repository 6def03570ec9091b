"""Scores posts: the one path that workers, the daemon and `models predict` share."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from monitor.models import device, passage
from monitor.models.cascade_model import FORCING_RISKS, CascadeModel, ModelInput, Prediction, create_input
from monitor.models.description import (
    ALL_OUTPUTS,
    LANGUAGES,
    OUTPUTS,
    PEAK_OUTPUTS,
    SHIPPED,
    Language,
    describe,
    output_of,
)
from monitor.models.language_id import is_unsupported
from monitor.models.lexicon import lexicon
from monitor.models.lineup import Files, Lineup
from monitor.models.model import Model, load, restore
from monitor.models.score import EMOTION_NAMES, UNSUPPORTED, Score
from monitor.models.spelling import normalize_spelling
from monitor.models.text import clean, prepare, scripts
from monitor.risk.rules import ACUTE_THRESHOLD, RISK_DEFINITIONS
from monitor.settings import Settings

CLEAR_EMOTION = 0.5  # a chart shows no emotion rather than a guess
RISK_OUTPUTS = [definition.column for definition in RISK_DEFINITIONS.values()]
PEAK_RISKS = [output for output in RISK_OUTPUTS if output in PEAK_OUTPUTS]
MOOD_RISKS = [output for output in RISK_OUTPUTS if output not in PEAK_OUTPUTS]


@dataclass
class Reading:
    """What the models that read a post made of it."""

    probabilities: dict[str, float] = field(default_factory=dict)  # by class; the higher where two models read it
    regions: dict[str, passage.Span] = field(default_factory=dict)  # by output, the segment that gave its probability
    hits: Counter[str] = field(default_factory=Counter)
    languages: list[Language] = field(default_factory=list)
    versions: list[str] = field(default_factory=list)
    foreign: bool = False
    stage: int = 1
    reduced: bool = False
    is_ungraded: bool = False  # a model without `acute` gave `suicide`

    def add_prediction(self, prediction: Prediction, version: str) -> None:
        for name, probability in prediction.probabilities.items():
            if math.isnan(probability):
                raise FloatingPointError(f"{version} gave a score that is not a number")
            if probability >= self.probabilities.get(name, 0.0):
                self.probabilities[name] = probability
                self.regions.pop(name, None)
                if name in prediction.regions:
                    self.regions[name] = prediction.regions[name]
        self.stage, self.reduced = max(self.stage, prediction.stage), self.reduced or prediction.reduced
        self.is_ungraded |= "suicide" in prediction.probabilities and "acute" not in prediction.probabilities
        self.versions.append(version)

    def likeliest(self, output: str) -> str | None:
        classes = [name for name in self.probabilities if name.startswith(f"{output}:")]
        return max(classes, key=self.probabilities.__getitem__).partition(":")[2] if classes else None

    def select_by_risk[T](self, values: Mapping[str, T]) -> dict[str, T]:
        """Return `values`, with that of `acute` under `suicide` where `acute` is the stronger sign."""
        is_acute = self.probabilities.get("acute", 0.0) > self.probabilities.get("suicide", 0.0)
        return {**values, "suicide": values["acute"]} if is_acute and "acute" in values else dict(values)

    def score(self, passages: Mapping[str, passage.Span], switch: int) -> Score:
        emotion, acute = self.likeliest("emotion"), self.probabilities.get("acute")
        clear = emotion is not None and self.probabilities[f"emotion:{emotion}"] >= CLEAR_EMOTION
        fields: dict[str, Any] = {f"{output}_hits": self.hits[output] for output in RISK_OUTPUTS}
        for output, (start, end) in passages.items():
            fields |= {f"{output}_start": start, f"{output}_end": end}
        return Score(
            suicide=self.probabilities.get("suicide", 0.0),
            depression=self.probabilities.get("depression", 0.0),
            emotion=EMOTION_NAMES.get(emotion, emotion) if emotion and clear else None,
            language=UNSUPPORTED if self.foreign else "+".join(self.languages),
            model="+".join(self.versions),
            polarity=self.probabilities.get("polarity"),
            switch=switch,
            # The other language's `acute` may raise a mixed post's priority, but must not grade this `suicide`.
            acute=None if self.is_ungraded and (acute or 0.0) < ACUTE_THRESHOLD else acute,
            self_harm=self.probabilities.get("self_harm"),
            stage=self.stage,
            reduced=self.reduced,
            **fields,
        )


class Scorer:
    """Loads each model once, when a post first needs it. With a `folder`, that model reads every post, alone.

    With `may_download`, a second stage's encoder is downloaded when first needed, and scoring waits for that.
    """

    def __init__(self, settings: Settings, folder: Path | None = None, *, may_download: bool = True) -> None:
        self.folders = {describe(folder).language: folder} if folder else {x: SHIPPED / x for x in LANGUAGES}
        self.device = device.choose(settings.device, settings.threads)
        self.encoder_directory, self.may_download = settings.encoder_directory, may_download
        self.models: dict[Language, Model | CascadeModel] = {}
        self.lineup, self.chosen = Lineup(), dict[str, Model]()

    def model(self, language: Language) -> Model | CascadeModel:
        if language not in self.models:
            directory = self.folders[language]
            model = load(directory, self.device)
            config = model.description.second_stage
            self.models[language] = (
                CascadeModel(model, config, directory, self.encoder_directory, may_download=self.may_download)
                if config
                else model
            )
        return self.models[language]

    def get_failures(self) -> list[str]:
        """Return why each second stage that was needed did not load or score."""
        return [model.failure for model in self.models.values() if isinstance(model, CascadeModel) and model.failure]

    def follow(self, lineup: Lineup, fetch: Callable[[str], Files]) -> None:
        """From now on the operator's models give the outputs that the lineup says."""
        self.chosen = {
            version: self.chosen.get(version) or restore(fetch(version), "the database", self.device)
            for version in set(lineup.versions.values())
        }
        self.lineup = lineup

    def outputs(self) -> list[str]:
        given = [
            *(describe(folder) for folder in self.folders.values()),
            *(x.description for x in self.chosen.values()),
        ]
        return [output for output in OUTPUTS if any(output in about.outputs for about in given)]

    def _serving(self, language: Language, outputs: Collection[str]) -> Iterator[tuple[Model | CascadeModel, set[str]]]:
        versions = {output: self.lineup.get_version(language, output) for output in outputs}
        for version in dict.fromkeys(versions.values()):
            serving = self.chosen[version] if version else self.model(language)
            if given := {output for output in serving.description.outputs if versions.get(output, "") == version}:
                yield serving, given

    def read(
        self, texts: Sequence[str], outputs: Collection[str] = ALL_OUTPUTS, *, first_stage_only: bool = False
    ) -> list[Reading]:
        readings = [Reading() for _ in texts]
        work: dict[Language, list[tuple[Reading, ModelInput]]] = {language: [] for language in self.folders}
        for text, reading in zip(texts, readings, strict=True):
            normalized = normalize_spelling(text)
            cleaned = clean(normalized)
            reading.foreign = is_unsupported(normalized, cleaned)
            languages = scripts(cleaned) if len(work) > 1 else dict.fromkeys(work, True)
            for language, written_in in languages.items():
                # A lone 想死 or kms amid the other script is read too.
                if written_in or FORCING_RISKS & lexicon(language).find(prepare(cleaned, language)).keys():
                    work[language].append((reading, post := create_input(text, normalized, language)))
                    reading.languages.append(language)
                    reading.hits |= Counter({risk: len(found) for risk, found in post.terms.items()})
        for language, posts in work.items():
            for serving, given in self._serving(language, outputs) if posts else ():
                predictions = _predict_posts(serving, [post for _, post in posts], given, first_stage_only)
                for (reading, _), prediction in zip(posts, predictions, strict=True):
                    reading.add_prediction(prediction, serving.description.version)
        return readings

    def _score_passages(self, risks: Sequence[str], texts: Sequence[str]) -> list[dict[str, float]]:
        """A mood is spread over its segment, so the second stage would only slow the choice of a sentence there."""
        is_peak = risks[0] in PEAK_OUTPUTS
        readings = self.read(texts, PEAK_OUTPUTS if is_peak else risks, first_stage_only=not is_peak)
        return [reading.select_by_risk(reading.probabilities) for reading in readings]

    def score(self, texts: Sequence[str]) -> list[Score]:
        readings = self.read(texts)
        scores = [reading.select_by_risk(reading.probabilities) for reading in readings]
        regions = [reading.select_by_risk(reading.regions) for reading in readings]
        peaks, moods = (
            passage.find(texts, scores, regions, risks, partial(self._score_passages, risks))
            for risks in (PEAK_RISKS, MOOD_RISKS)
        )
        return [
            reading.score(peak | mood, self.lineup.switch)
            for reading, peak, mood in zip(readings, peaks, moods, strict=True)
        ]


def _predict_posts(
    model: Model | CascadeModel, posts: Sequence[ModelInput], outputs: Collection[str], first_stage_only: bool
) -> list[Prediction]:
    if isinstance(model, CascadeModel):
        return model.predict_posts(posts, outputs, first_stage_only)
    # An operator's model reads the text as it was trained to, without spelling normalisation.
    by_class = model.predict([prepare(clean(post.text), model.description.language) for post in posts])
    columns = {name: values.tolist() for name, values in by_class.items() if output_of(name) in outputs}
    return [Prediction({name: values[index] for name, values in columns.items()}, {}) for index in range(len(posts))]
