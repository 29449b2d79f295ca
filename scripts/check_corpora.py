"""Validates the public corpora, and fails if a device does worse on one than it is known to.

python scripts/check_corpora.py FOLDER
"""

import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import nnconv

TFJS_MODELS = Path(__file__).parents[1] / ".cache" / "tfjs-models"
# Its expected value is 34 ULP from the true one, with a budget of 24.
UNSOUND = "batchNormalization options.axis=0 + gelu"


class Floor(NamedTuple):
    corpus: str
    device: str
    passes: int
    wrong: int = 0
    """How many sound cases may end in anything but a pass or `unsupported`."""


FLOORS = (
    Floor("wpt", "ort:cpu", 2038),
    Floor("wpt", "sim:reference", 2038),
    Floor("wpt", "openvino:cpu", 2031, wrong=7),
    Floor("wpt", "ort:webgpu", 2008),
    Floor("edge", "ort:cpu", 24),
    Floor("edge", "sim:reference", 24),
    Floor("cases", "ort:cpu", 21),
    Floor("cases", "openvino:cpu", 21),
    Floor("ort-web", "ort:cpu", 571, wrong=48),
    Floor("tfjs", "ort:cpu", 12),
    Floor("tfjs", "openvino:cpu", 12),
    Floor("tfjs", "ort:webgpu", 11),
)


def holds(floor: Floor, folder: Path) -> bool:
    start = time.monotonic()
    results = nnconv.validate(folder, devices=floor.device, runs=0).results
    counts = Counter(result.status for result in results)
    wrong = [x for x in results if x.status not in ("pass", "unsupported") and x.case != UNSOUND]
    held = counts["pass"] >= floor.passes and len(wrong) <= floor.wrong
    tally = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    verdict = "ok" if held else f"WORSE than {floor}"
    print(
        f"{floor.corpus} on {floor.device}: {tally} ({time.monotonic() - start:.0f} s): {verdict}"
    )
    for result in [] if held else wrong:
        print(f"  {result.status}: {result.case}: {result.message}")
    return held


def main(corpora: Path) -> int:
    subprocess.run(["node", corpora / "tfjs" / "get-models", TFJS_MODELS], check=True)
    folders = {"tfjs": TFJS_MODELS}
    verdicts = [holds(x, folders.get(x.corpus, corpora / x.corpus)) for x in FLOORS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
