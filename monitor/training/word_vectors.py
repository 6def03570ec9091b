"""A vocabulary of words, and word2vec vectors learnt from the training posts."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor

from monitor.models.description import Language
from monitor.models.lexicon import spaced
from monitor.models.text import MARKS
from monitor.training.cbow import train_cbow
from monitor.training.labelled import Example

SPECIAL = ["[PAD]", "[START]", "[END]", "[UNKNOWN]"]
# The vocabulary is saved with the model, so it leaves out what may be a name or a telephone number.
LEAST_AUTHORS, LONG_NUMBER = 2, re.compile(r"\d{5}")
WORDS_TO_SEE = 3_000_000  # a small set is read more often, or its vectors stay where they began
UNKNOWN = 0.01
# Function words only. Negations and words of degree carry feeling, so they stay.
STOP_WORDS = {
    "en": "a an the and or of to in on at by for with from as is are was were be been it its this that these those",
    "zh": "的 地 得 了 着 过 是 在 和 与 及 或 而 且 之 于 以 把 被 这 那 这个 那个 这些 那些 一个 一些 就 也 等 个",
}


def _tokenizer(words: Sequence[str], dropped: Collection[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate([*SPECIAL, *words])}, SPECIAL[-1]))
    choices = "|".join(map(re.escape, [*dropped, *f".,{MARKS}"]))
    tokenizer.normalizer = normalizers.Replace(Regex(rf"(?<!\S)(?:{choices})(?!\S)"), "")
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


def learn(
    posts: Sequence[Example], language: Language, dim: int, seed: int, *, stop_words: bool
) -> tuple[Tokenizer, Tensor]:
    """The tokenizer drops punctuation, and stop words if told to. The vectors are CBOW's [vocabulary, dim]."""
    dropped = STOP_WORDS[language].split() if stop_words else []
    normalizer = _tokenizer([], dropped).normalizer
    texts = [normalizer.normalize_str(spaced(post.text, language)).split() for post in posts]
    used = defaultdict(set)
    for post, text in zip(posts, texts, strict=True):
        used[post.person or post.text].update(text)
    counts = Counter(word for words in used.values() for word in words)
    words = sorted(word for word, count in counts.items() if count >= LEAST_AUTHORS and not LONG_NUMBER.search(word))
    vectors = torch.empty(len(SPECIAL) + len(words), dim).uniform_(-UNKNOWN, UNKNOWN)
    if words:
        epochs = min(max(WORDS_TO_SEE // sum(map(len, texts)), 5), 50)
        word_ids = {word: index for index, word in enumerate(words)}
        encoded = [[word_ids[word] for word in text if word in word_ids] for text in texts]
        learnt = train_cbow(encoded, len(words), dim, epochs, seed)
        # CBOW's lengths follow a word's frequency and the size of the set. One length suits every learning rate.
        vectors[len(SPECIAL) :] = torch.nn.functional.normalize(learnt - learnt.mean(0)) * dim**0.5 / 2
    return _tokenizer(words, dropped), vectors
