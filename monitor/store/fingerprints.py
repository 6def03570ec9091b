"""Digests of post text, which identify a post without a platform id and the versions of a post that were seen."""

import re
from datetime import datetime
from hashlib import blake2b

DAY_SECONDS = 86_400
HASH_BITS = 44
ERASED = 0  # the fingerprint of a deleted post whose texts have tombstones

_ASCII_WHITESPACE = bytes(code for code in range(128) if chr(code).isspace())
_WEIBO_MARKUP = re.compile(r"\s|\[\w{1,8}\]|https?://[!-~]+|网页链接")


def normalize_text(text: str, platform: str) -> str:
    """Remove what export tools write differently: whitespace, and on Weibo also emoticons and links."""
    return "".join(text.split()) if platform == "reddit" else _WEIBO_MARKUP.sub("", text)


def _digest_bytes(data: bytes) -> str:
    return blake2b(data, digest_size=8).hexdigest()


def digest_text(text: str) -> str:
    return _digest_bytes(text.encode())


def digest_normalized(text: str, platform: str) -> str:
    if platform == "reddit" and text.isascii():  # the same digest, without a string for each word
        return _digest_bytes(text.encode().translate(None, _ASCII_WHITESPACE))
    return digest_text(normalize_text(text, platform))


def append_digests(digests: str, text: str, platform: str) -> str:
    """Return the space-separated `digests`, followed by those of `text` and of its normalized form."""
    return f"{digests} {digest_text(text)} {digest_normalized(text, platform)}".lstrip()


def list_normalized_digests(digests: str) -> list[str]:
    """Return the digests of the normalized forms in a result of `append_digests`."""
    return digests.split()[1::2]


def compute_fingerprint(user_id: int, normalized_digest: str, created_at: datetime, *, has_platform_id: bool) -> int:
    """Pack the UTC day and a hash of user and text into one integer, which is negative without a platform id."""
    day_index = int(created_at.timestamp()) // DAY_SECONDS
    fingerprint = day_index << HASH_BITS | int(normalized_digest[: HASH_BITS // 4], 16) ^ user_id
    return fingerprint if has_platform_id else -fingerprint


def list_adjacent(fingerprint: int) -> tuple[int, int, int]:
    """Return `fingerprint` and the same text's fingerprints on the two adjacent days."""
    return fingerprint, fingerprint - (1 << HASH_BITS), fingerprint + (1 << HASH_BITS)
