"""Times `neurobgs energy` on 200 frames, from the shell to the written page.

python benchmarks/energy_speed.py SOURCE MODEL
"""

import argparse
import subprocess
import sys
import tempfile
from statistics import median
from time import perf_counter

TARGET_SECONDS = 10
RUNS = 3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("model")
    arguments = parser.parse_args()
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "neurobgs", "energy", arguments.source]
        command += ["-m", arguments.model, "--frames", "200", "-o", f"{folder}/energy.html"]
        for _ in range(RUNS):
            start = perf_counter()
            subprocess.run([*command, "--overwrite"], check=True, stdout=subprocess.DEVNULL)
            seconds.append(perf_counter() - start)
    runs = ", ".join(f"{each:.2f}" for each in seconds)
    print(f"median {median(seconds):.2f} s of {runs}; the target is {TARGET_SECONDS} s")
    return median(seconds) >= TARGET_SECONDS


if __name__ == "__main__":
    sys.exit(main())
