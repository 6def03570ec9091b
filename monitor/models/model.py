"""One trained model: prepared text in, a probability per class out."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer

from monitor.errors import ModelError
from monitor.models import architectures
from monitor.models.description import FILE, TOKENIZER, WEIGHTS, Description, read, verified, version_of
from monitor.models.evidence import Evidence
from monitor.models.kernels import Ranges
from monitor.models.lexicon import spaced
from monitor.models.lineup import Files
from monitor.models.network import Network
from monitor.models.ngrams import Ngrams
from monitor.models.runner import Runner
from monitor.models.text import MARKS
from monitor.models.weights import pack, unpack
from monitor.models.windows import Tokens, cut, sentences

NGRAMS, IDF, RANGES = "ngrams.", "ngram_idf", "ranges."
CHUNK_CHARACTERS = 100_000  # the network reads so much while the next is tokenised
SUSPECT = 2.0  # an n-gram logit


def tokenize(tokenizer: Tokenizer, prepared: Sequence[str]) -> list[Tokens]:
    encodings = tokenizer.encode_batch_fast(list(prepared), add_special_tokens=False)
    return [np.array(encoding.ids, np.int64) for encoding in encodings]


def sentence_ends(tokenizer: Tokenizer) -> NDArray[np.bool_]:
    """Indexed by token."""
    is_end = np.zeros(tokenizer.get_vocab_size(), bool)
    is_end[[token for mark in f".{MARKS}" if (token := tokenizer.token_to_id(mark))]] = True
    return is_end


def read_tokens(about: Description, tokenizer: Tokenizer, prepared: Sequence[str]) -> list[Tokens]:
    return tokenize(tokenizer, [spaced(text, about.language) for text in prepared] if about.words else prepared)


class Model:
    def __init__(self, description: Description, tokenizer: Tokenizer, weights: bytes, device: torch.device) -> None:
        self.description, self.tokenizer, self.is_end = description, tokenizer, sentence_ends(tokenizer)
        tensors, self.ngrams = unpack(weights), None
        if IDF in tensors:
            names = [name for name in description.classes if ":" not in name]
            linear = {name: tensors.pop(NGRAMS + name).numpy().ravel() for name in names}
            self.ngrams = Ngrams(tensors.pop(IDF).numpy().ravel(), linear)
        ranges = {name.removeprefix(RANGES): tensors.pop(name) for name in list(tensors) if name.startswith(RANGES)}
        with torch.device("meta"):  # or it would draw random weights first
            network = architectures.build(description)
        network.load_state_dict(tensors, assign=True)
        self.window, self.runner = network.window, Runner(network, device, ranges)

    def _suspects(self, posts: Sequence[Tokens]) -> dict[int, Tokens]:
        """Each post's most worrying sentence by its n-grams, where it is worth the network's time."""
        if not self.ngrams or "suicide" not in self.ngrams.weights:
            return {}
        parts = [(n, part) for n, tokens in enumerate(posts) for part in sentences(tokens, self.is_end[tokens])]
        if not parts:
            return {}
        logits = self.ngrams.logits([part for _, part in parts])["suicide"]
        return dict(parts[n] for n in np.argsort(logits, kind="stable") if logits[n] > SUSPECT)

    def evidence(self, prepared: Sequence[str], *, with_suspects: bool = True) -> Evidence:
        tokens, posts, started = list[Tokens](), list[list[Tokens]](), []
        places = zip(accumulate(map(len, prepared)), prepared, strict=True)
        with self.runner.background() as start:
            for _, chunk in groupby(places, lambda place: place[0] // CHUNK_CHARACTERS):
                read = read_tokens(self.description, self.tokenizer, [text for _, text in chunk])
                tokens += read
                posts += [cut(post, self.window) for post in read]
                started.append(start([window for post in posts[-len(read) :] for window in post]))
            if suspects := self._suspects(tokens) if with_suspects else {}:
                started.append(start(list(suspects.values())))
            windows = [window for post in posts for window in post] + list(suspects.values())
            lexical = self.ngrams.logits(windows) if self.ngrams else {}
            network = dict(zip(self.description.classes, np.concatenate([wait() for wait in started]).T, strict=True))
        return Evidence(network, lexical, np.array([len(post) for post in posts]), list(suspects))

    def predict(self, prepared: Sequence[str]) -> dict[str, NDArray[np.float64]]:
        """class -> [posts]"""
        return self.evidence(prepared).probabilities(self.description.calibration)


def serialize(network: Network, ngrams: Ngrams | None, ranges: Ranges) -> bytes:
    tables = {IDF: ngrams.idf} | {NGRAMS + name: values for name, values in ngrams.weights.items()} if ngrams else {}
    tensors = network.state_dict() | {RANGES + name: ends for name, ends in ranges.items()}
    return pack(tensors | {name: torch.from_numpy(table).view(-1, 128) for name, table in tables.items()})


def save(folder: Path, description: Description, tokenizer: Tokenizer, weights: bytes) -> Description:
    vocabulary = tokenizer.to_str().encode()
    description = description.model_copy(update={"version": version_of(description, vocabulary, weights)})
    (folder / WEIGHTS).write_bytes(weights)
    (folder / TOKENIZER).write_bytes(vocabulary)
    (folder / FILE).write_text(
        description.model_dump_json(indent=2, exclude={"second_stage"} if description.format < 3 else None) + "\n",
        encoding="utf-8",
    )
    return description


def restore(files: Files, place: object, device: torch.device) -> Model:
    """`place` says where the files are from."""
    description = verified(files, place)
    try:
        return Model(description, Tokenizer.from_buffer(files.tokenizer), files.weights, device)
    except (RuntimeError, KeyError, AssertionError) as error:
        raise ModelError(
            f"The model in {place} does not load ({str(error).splitlines()[0].rstrip(':')}). "
            f"Check that its {FILE} is as training wrote it, and that the device has room."
        ) from error


def load(folder: Path, device: torch.device) -> Model:
    return restore(read(folder), folder, device)
