"""What the models say about one post."""

from dataclasses import dataclass

UNSUPPORTED = "other"
# What data sets call the emotions that charts show.
EMOTION_NAMES = {
    "angry": "anger",
    "happy": "joy",
    "happiness": "joy",
    "like": "joy",
    "sad": "sadness",
    "none": "neutral",
}


@dataclass(frozen=True)
class Score:
    suicide: float
    depression: float
    emotion: str | None
    suicide_hits: int  # lexicon terms
    depression_hits: int
    language: str  # "en", "zh", "en+zh" or UNSUPPORTED
    model: str  # the version of each model that read it, joined by "+"
    # The passage that drove each score, as offsets in the text; None for a score too low to need one.
    suicide_start: int | None = None
    suicide_end: int | None = None
    depression_start: int | None = None
    depression_end: int | None = None
    polarity: float | None = None  # no shipped model gives it
    switch: int = 0  # the last switch of models that the scorer knew of
    acute: float | None = None  # a plan, means or an act; None if the model for `suicide` has no such output
    self_harm: float | None = None
    self_harm_hits: int = 0
    self_harm_start: int | None = None
    self_harm_end: int | None = None
    stage: int = 1  # the stage of the cascade that decided
    reduced: bool = False  # the post needed the second stage, which was unavailable or failed
