"""The path chosen for a processor with only AVX2, beside plain float32. The libraries are told to use nothing newer.

python -m benchmarks.instructions FOLDER_OF_POSTS
"""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

from benchmarks import figures, scoring
from monitor.models import device
from monitor.models.scorer import Scorer
from monitor.settings import Settings

ONLY_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def _scorer(instructions: set[str]) -> Scorer:
    with patch.object(device, "capable", lambda *wanted: bool(instructions & set(wanted))):
        scorer = Scorer(Settings(home=Path(), device="cpu"))
        scorer.score(["A walk in the park.", "今天去公园散步。"])
    return scorer


def main(folder: Path) -> None:
    if not ONLY_AVX2.items() <= os.environ.items():
        subprocess.run([sys.executable, "-m", __spec__.name, folder], env=os.environ | ONLY_AVX2, check=True)
        return
    works = [_scorer(instructions).score for instructions in ({"avx2"}, set())]
    figures.heading("Scoring with only AVX2", "chosen path", "plain float32")
    for platform in scoring.LANGUAGES:
        for title, texts in scoring.halves(folder, platform, scoring.WARM_UP + 300):
            chosen, plain = scoring.rates(works, texts)
            figures.row(title, chosen, plain, "/s", at_least=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
