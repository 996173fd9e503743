"""`scae train` and `scae eval` on real images, with default settings and with the presets.

python benchmarks/real.py [CASE ...] [--minutes M]

$SCAE_DATA must hold MNIST/raw, arc/training (the 400 ARC-AGI training tasks) and cifar10-jpeg/{train,test}.
`demo` times `make demo`, with nothing compiled beforehand.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import mkdtemp

from common import arguments, report

DATA = Path(os.environ.get("SCAE_DATA", "data"))
CASES = {
    "demo": [],
    "mnist": ["mnist"],
    "arc": [DATA / "arc/training"],
    "cifar": [DATA / "cifar10-jpeg"],
    "scae-mnist": ["mnist", "--model", "scae-mnist"],
    "scae-plain": ["mnist", "--model", "scae-plain"],
    "scae-arc": [DATA / "arc/training", "--model", "scae-arc"],
}


def scae(*words: object) -> str:
    command = [Path(sys.executable).with_name("scae"), *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    options = arguments(__doc__, CASES, 5)
    for case in options.cases:
        run, start = options.out.resolve() / f"{case}-{time.strftime('%Y%m%d-%H%M%S')}", time.monotonic()
        if case == "demo":
            cold = os.environ | {"NUMBA_CACHE_DIR": mkdtemp()}
            subprocess.run(
                ["make", "demo", f"RUN={run}"],
                cwd=Path(__file__).parent.parent,
                env=cold,
                stdout=sys.stderr,
                check=True,
            )
        else:
            scae("train", *CASES[case], "--minutes", options.minutes, "--out", run)
        seconds = time.monotonic() - start
        raw = {f"raw_{name}": value for name, value in json.loads(scae("eval", run, "--refine", 0)).items()}
        report(case, seconds=seconds, **json.loads(scae("eval", run)), **raw)
