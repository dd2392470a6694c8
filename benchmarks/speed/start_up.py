"""Times the shortest commands beside `import tensorflow, keras`: python -m benchmarks.speed.start_up"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.targets import against, finish

_ROUNDS = 2


def _seconds(*arguments: str, cache: Path) -> float:
    began, variables = time.perf_counter(), os.environ | {"FOREFRAME_CACHE": str(cache)}
    subprocess.run([sys.executable, *arguments], env=variables, check=True, capture_output=True)
    return time.perf_counter() - began


def _round(folder: Path) -> dict[str, float]:
    """Each command is timed with an empty cache, and then with the one that it left."""
    folder.mkdir()
    np.save(folder / "context.npy", np.random.default_rng(0).integers(256, size=(1, 5, 32, 32, 1), dtype="uint8"))
    seconds = {"import": _seconds("-c", "import tensorflow, keras", cache=folder)}
    for which in ("first", "later"):
        run = f"--run={folder / which}"
        forecast = ["predict", f"--input={folder}/context.npy", "--horizon=5", f"--output={folder / which}.npy"]
        commands = {"one-step run": ["--steps=1", run], "forecast": [*forecast, run], "pretrained forecast": forecast}
        for name, flags in commands.items():
            seconds[f"{name}, {which} time"] = _seconds("-m", "foreframe", *flags, cache=folder / name)
            Path(f"{folder / which}.npy").unlink(missing_ok=True)
    return seconds


def measure() -> None:
    """Prints the shortest time of each command, over that of the import."""
    with tempfile.TemporaryDirectory() as folder:
        rounds = [_round(Path(folder, str(number))) for number in range(_ROUNDS)]
    shortest = {name: min(one[name] for one in rounds) for name in rounds[0]}
    print(f"The import takes {(unit := shortest.pop('import')):.1f} s")
    for name, seconds in sorted(shortest.items()):
        against(f"{name} ({seconds:.1f} s)", seconds / unit, at_most=3 if "run" in name else 1.3)


if __name__ == "__main__":
    measure()
    finish()
