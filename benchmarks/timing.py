"""What the benchmarks share."""

import hashlib
import re
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

MAIN = [sys.executable, str(Path(__file__).parent.parent / "main.py")]
_missed: list[str] = []


def seconds(work: Callable[[], object], *, repeats: int = 5, warm: bool = True) -> float:
    """The quickest of some calls, after one that may compile."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def in_turns(works: Mapping[str, Callable[[], object]], *, rounds: int = 6) -> dict[str, float]:
    """The quickest call of each, when they are called one after another again and again."""
    times = [[seconds(work, repeats=1, warm=False) for work in works.values()] for _ in range(rounds)]
    return dict(zip(works, map(min, zip(*times, strict=True)), strict=True))


def peak_gigabytes() -> float:
    """The most memory that this process has held. Needs Linux. `getrusage` would count its parent's too."""
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def code_folder(name: str) -> Path:
    """Where a benchmark keeps runs between launches. Any change of the source gives another, so no score is stale."""
    root, code = Path(MAIN[1]).parent, hashlib.sha256()
    for path in sorted(path for package in (root / "foreframe").iterdir() for path in _sources(package.resolve())):
        code.update(path.read_bytes())
    return Path("trained", name, code.hexdigest()[:8])


def _sources(path: Path) -> list[Path]:
    return [path] if path.suffix == ".py" else list(path.rglob("*.py"))


def against(name: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    """Prints a figure beside its target. `finish` remembers a miss."""
    met = value >= at_least if at_least is not None else at_most is not None and value <= at_most
    target = f"at least {at_least:g}" if at_least is not None else f"at most {at_most:g}"
    print(f"{name:66} {value:8.3g}  {target:14} {'met' if met else 'MISSED'}", flush=True)
    if not met:
        _missed.append(name)


def finish() -> NoReturn:
    """Ends a benchmark, with status 1 if it missed a target."""
    sys.exit(f"Missed: {'; '.join(_missed)}" if _missed else 0)
