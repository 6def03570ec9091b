"""`model.json`: what a model folder says about itself."""

import hashlib
import json
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from monitor.errors import ModelError
from monitor.models.lineup import Files

Language = Literal["en", "zh"]
LANGUAGES: tuple[Language, ...] = ("en", "zh")
Architecture = Literal["encoder-capsnet", "pgcapsnet", "multiscale-capsnet", "bilstm-capsnet", "bert-mrn"]
ARCHITECTURES: tuple[Architecture, ...] = get_args(Architecture)
DEFAULT, OVER_WORDS = ARCHITECTURES[0], ("pgcapsnet", "bilstm-capsnet")
OUTPUTS = ("suicide", "depression", "emotion", "polarity")
PEAK_OUTPUTS = ("suicide", "acute", "self_harm")  # one passage is enough; any other describes the whole post
ALL_OUTPUTS = (*OUTPUTS, "acute", "self_harm")  # only a cascade gives the last two
SHIPPED = Path(__file__).parent / "shipped"
FILE, WEIGHTS, TOKENIZER, CARD = "model.json", "model.safetensors", "tokenizer.json", "README.md"


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class EncoderShape(Frozen):
    vocabulary: int
    positions: int
    width: int
    inner: int
    heads: int
    layers: int = Field(le=48)
    epsilon: float = 1e-12  # of its layer norms
    relative: bool = False  # attention has a bias for each distance, as in MPNet


class Calibration(Frozen):
    """A passage's logit = the network's * its weight + the n-grams' * their weight + offset."""

    network: float = 1.0
    ngrams: float = 0.0
    offset: float = 0.0
    # For suicide alone; evidence.py applies them.
    length_penalty: float = 0.0
    sentence_margin: float = 0.0
    mood: float = 0.0  # the weight of the same passage's evidence of depression
    # The share of held-out ordinary posts that the offset puts above 0.5; None if there were too few to tell.
    false_flag_rate: float | None = None
    recall: float | None = None  # the share of held-out posts at risk that it puts there


class EncoderReference(Frozen):
    name: str  # on huggingface.co
    revision: str
    digest: str  # of its files


class OutputPolicy(Frozen):
    """How the cascade makes one output from its stages' logits; see cascade.py."""

    gate: float = -1e9  # a segment whose first logit reaches it goes to the second stage
    second_weight: float = 0.5
    length_penalty: float = 0.0
    # (pooled logit, probability) pairs in ascending order: with the second stage, and for a post scored without it.
    anchors: tuple[tuple[float, float], ...] = ((0.0, 0.5),)
    reduced_anchors: tuple[tuple[float, float], ...] = ((0.0, 0.5),)


class SecondStageConfig(Frozen):
    encoder: EncoderReference
    adapter_digest: str
    policies: dict[str, OutputPolicy]  # in the order of the head's classes


class Description(Frozen):
    format: Literal[1, 2, 3] = 2  # 3 has a second stage
    version: str = ""
    architecture: Architecture = DEFAULT
    language: Language
    # One per class capsule: an output such as "suicide", or an output and its class such as "emotion:joy".
    classes: tuple[str, ...]
    pretrained: str = ""
    teachers: tuple[str, ...] = ()
    encoder: EncoderShape | None = None
    words: int = 0  # the size of the vocabulary, for an architecture over word vectors
    calibration: dict[str, Calibration] = {}
    second_stage: SecondStageConfig | None = None

    @property
    def outputs(self) -> list[str]:
        return list(dict.fromkeys(map(output_of, self.classes)))


def output_of(name: str) -> str:
    return name.partition(":")[0]


def _parse(text: str | bytes, place: object) -> Description:
    try:
        return Description.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise ModelError(
            f"{place} is damaged or from a newer release ({'.'.join(map(str, first['loc']))}: {first['msg']}). "
            "Restore the folder, or upgrade monitor."
        ) from error


def describe(folder: Path) -> Description:
    try:
        return _parse((folder / FILE).read_bytes(), folder / FILE)
    except OSError as error:
        raise ModelError(
            f"{folder} is not a model folder ({FILE}: {error.strerror}). Name one made by `monitor models train`."
        ) from error


def describe_shipped() -> list[Description]:
    return [describe(SHIPPED / language) for language in LANGUAGES]


def version_of(description: Description, tokenizer: bytes, weights: bytes) -> str:
    covered = {"classes", "calibration"} if description.format == 1 else set(Description.model_fields) - {"version"}
    meaning = description.model_dump(include=covered, exclude_defaults=True)
    digest = hashlib.sha256(json.dumps(meaning, sort_keys=True).encode() + tokenizer + weights)
    return f"{description.language}-{digest.hexdigest()[:12]}"


def verified(files: Files, place: object) -> Description:
    description = _parse(files.description, place)
    if version_of(description, files.tokenizer, files.weights) != description.version:
        raise ModelError(f"The model in {place} is damaged: its files do not match its version. Restore the folder.")
    return description


def read(folder: Path) -> Files:
    description = describe(folder).model_dump_json()
    try:
        return Files(description, (folder / TOKENIZER).read_bytes(), (folder / WEIGHTS).read_bytes())
    except OSError as error:
        raise ModelError(f"Cannot read {error.filename}: {error.strerror}. Restore the model folder.") from error
