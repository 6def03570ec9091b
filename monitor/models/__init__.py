"""From text to scores. `text`, `lexicon` and `description` load without torch."""

import os

# Before torch loads. Threads that spin while they wait make two workers on the same cores many times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
