"""The standard SBERT of each language, reading posts whole, in windows as long as it takes."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from monitor.sources.post import Platform

Work = Callable[[Sequence[str]], object]

MODELS: dict[Platform, str] = {
    "reddit": "sentence-transformers/all-MiniLM-L6-v2",
    "weibo": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
CALIBRATION_POSTS = 64


def _windows(model: SentenceTransformer, texts: Sequence[str], **more: bool) -> Any:
    size = model.max_seq_length
    return model.tokenizer(list(texts), truncation=True, max_length=size, return_overflowing_tokens=True, **more)


def default(model: SentenceTransformer, texts: Sequence[str], batch_size: int = 32) -> Work:
    """The texts are cut into windows beforehand, which helps it."""
    cut, parts = _windows(model, texts, return_offsets_mapping=True), dict[str, list[str]]()
    for number, offsets in zip(cut["overflow_to_sample_mapping"], cut["offset_mapping"], strict=True):
        parts.setdefault(texts[number], []).append(texts[number][offsets[1][0] : offsets[-2][1]])
    return lambda some: model.encode([part for text in some for part in parts[text]], batch_size=batch_size)


def openvino_int8(model: SentenceTransformer, texts: Sequence[str]) -> dict[int, Work]:
    """By batch size. It is quantised as sentence-transformers' own export does it, and sorts its windows by length."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or both libraries report their use
    import nncf
    import openvino

    class Pooled(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert: Any = model[0].auto_model

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            states: torch.Tensor = self.bert(input_ids=ids, attention_mask=mask[:, None, None, :].bool())[0]
            return (states * mask.unsqueeze(-1)).sum(1) / mask.sum(1, keepdim=True)

    def inputs(some: Sequence[str], size: int) -> list[tuple[Any, Any]]:
        windows, batches = sorted(_windows(model, some)["input_ids"], key=len, reverse=True), []
        for start in range(0, len(windows), size):
            rows = windows[start : start + size]
            ids = np.array([row + [-1] * (len(rows[0]) - len(row)) for row in rows])
            batches.append((ids.clip(0), (ids >= 0).astype(np.int64)))
        return batches

    samples = inputs(texts[:CALIBRATION_POSTS], 2)
    converted = openvino.convert_model(Pooled().eval(), example_input=tuple(map(torch.from_numpy, samples[0])))
    nncf.disable_logging()
    quantised = nncf.quantize(
        converted, nncf.Dataset(samples), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(samples)
    )
    compiled = openvino.compile_model(quantised, "CPU", {"INFERENCE_NUM_THREADS": torch.get_num_threads()})

    def encode(size: int, some: Sequence[str]) -> object:
        return [compiled(batch)[0] for batch in inputs(some, size)]

    return {size: partial(encode, size) for size in (4, 8, 16, 32)}
