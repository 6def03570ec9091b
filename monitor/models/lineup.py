"""Which model gives which output."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Files:
    """A model folder's contents, but for its card."""

    description: str
    tokenizer: bytes
    weights: bytes


@dataclass(frozen=True)
class Lineup:
    switch: int = 0  # how many switches led to it
    # (language, output) -> the version of an operator's model. The shipped models give all the rest.
    versions: Mapping[tuple[str, str], str] = field(default_factory=dict)

    def get_version(self, language: str, output: str) -> str | None:
        """Return the operator's model for an output, or None for the shipped one. `acute` goes with `suicide`."""
        return self.versions.get((language, "suicide" if output == "acute" else output))
