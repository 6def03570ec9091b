"""Invented sentences to train on, and a tiny random BERT that knows their words."""

import json
import random

FILLER = ["the", "a", "today", "road", "tea", "window", "green", "walk", "and", "then", "slowly", "door"]
CUES = ["storm", "meadow", "river"]


def invented(labels, count=300, seed=0):
    """Each label has a word of its own."""
    rng = random.Random(seed)
    for n in range(count):
        words = [*rng.choices(FILLER, k=rng.randint(2, 6)), CUES[n % len(labels)]]
        yield {"text": " ".join(rng.sample(words, len(words))), "label": labels[n % len(labels)]}


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_rows(path, labels, count=300, seed=0):
    return write_lines(path, invented(labels, count, seed))


def write_bert(folder):
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLER, *CUES]
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    bert = transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **shape))
    bert.embeddings.word_embeddings.weight.data[-len(CUES) :] *= 10  # as pretraining would, or positions drown the cues
    bert.save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(folder)
    return folder
