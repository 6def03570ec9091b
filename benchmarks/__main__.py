"""python -m benchmarks FOLDER_OF_POSTS [NAME...]"""

import subprocess
import sys

NAMES = ("scoring", "instructions", "pipeline", "backfill", "importing", "dumps", "scale", "startup", "commands")

if __name__ == "__main__":
    for name in sys.argv[2:] or NAMES:  # each in a process of its own, so that none inherits another's threads
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", sys.argv[1]], check=True)
