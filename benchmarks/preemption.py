"""Kills at random moments, and a long run whose memory and disk use must stay flat.

python -m benchmarks.preemption kills [COUNT]
python -m benchmarks.preemption soak [FLAG...]
"""

import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import MAIN, against, finish
from foreframe.runs.checkpoints import Checkpoints
from foreframe.runs.folder import MetricsLog
from foreframe.runs.presets import PRESETS
from foreframe.utils.files import PARTIAL

_SAVE_EVERY, _LOG_EVERY = 5, 1
_SMALL = ["--context=2", "--horizon=2", "--height=16", "--width=16", "--batch_size=4", "--g_filter_size=2"]


def _ending(run: Path) -> object:
    """The last checkpoint's bytes, and the log without its times."""
    return Checkpoints(run).paths()[-1].read_bytes(), re.sub(
        r', "seconds": [\d.]+', "", (run / "metrics.jsonl").read_text()
    )


def kills(folder: Path, count: int) -> None:
    """One run is killed `count` times. Every third kill waits until a checkpoint is being written."""
    chance, steps, run = random.Random(0), 30 * count, folder / "killed"
    command = [*MAIN, *_SMALL, f"--steps={steps}", f"--save_every={_SAVE_EVERY}", f"--log_every={_LOG_EVERY}"]
    subprocess.run([*command, f"--run={folder / 'unbroken'}"], check=True, capture_output=True)
    log, logged, half_written = MetricsLog(run), 0, 0
    for kill in range(count):
        process = subprocess.Popen([*command, f"--run={run}"], stdout=subprocess.DEVNULL)
        if kill % 10 == 9:
            time.sleep(chance.uniform(0, 8))  # While it starts up.
        else:
            target = logged + chance.randint(1, 3 * _SAVE_EVERY)
            while process.poll() is None and len(log.read()) < target:
                time.sleep(0.05)
            time.sleep(chance.uniform(0, 0.3))
            while kill % 3 == 0 and process.poll() is None and not any(run.glob(f"checkpoints/{PARTIAL}*")):
                time.sleep(0.001)
        process.kill()
        process.wait()
        if process.returncode != -9:
            sys.exit(f"Kill {kill + 1} came too late: the run had ended with status {process.returncode}.")
        half_written += any(run.glob(f"checkpoints/{PARTIAL}*"))
        logged = len(log.read())
        print(f"kill {kill + 1}: {logged} steps logged", flush=True)
    subprocess.run([*command, f"--run={run}"], check=True, capture_output=True)
    same = _ending(run) == _ending(folder / "unbroken")
    verdict = "identical" if same else "DIFFERENT"
    print(f"{count} kills, {half_written} of them in the middle of a checkpoint: the end is {verdict}.")
    sys.exit(not same)


def soak(folder: Path, flags: list[str]) -> None:
    """Compares the run's second fifth with its last. Needs Linux, for /proc."""
    steps = 10 * PRESETS["quickstart"]["steps"]
    process = subprocess.Popen([*MAIN, f"--run={folder}", f"--steps={steps}", *flags], stdout=subprocess.DEVNULL)
    readings = []
    while process.poll() is None:
        try:
            step = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])["step"]
            memory = int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1e3
            files = [path for part in ("checkpoints", "images", "review") for path in folder.glob(f"{part}/[!.]*")]
            readings.append((step, memory, len(files), sum(path.stat().st_size for path in files) / 1e6))
        except (OSError, IndexError, ValueError):
            pass  # The run has not logged yet, or is replacing a file.
        time.sleep(2)
    if process.returncode:
        sys.exit(f"The run ended with status {process.returncode}.")
    for column, name in enumerate(("Memory, MB", "Checkpoint and picture files", "Their size, MB"), 1):
        early, late = (max(r[column] for r in readings if fifth <= 5 * r[0] / steps < fifth + 1) for fifth in (1, 4))
        against(f"{name}, over {steps} steps: {late:.4g} late over {early:.4g} early", late / early, at_most=1.1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:2] == ["kills"]:
            kills(Path(scratch), int(sys.argv[2]) if sys.argv[2:] else 30)
        elif sys.argv[1:2] == ["soak"]:
            soak(Path(scratch), sys.argv[2:])
        else:
            sys.exit(__doc__)
    finish()
