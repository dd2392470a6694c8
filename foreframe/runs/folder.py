"""A run's config.json, data.json and metrics.jsonl, and the lock that keeps a second job out."""

import contextlib
import dataclasses
import importlib.metadata
import json
import mmap
import os
import platform
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from foreframe.config.settings import RESERVED_NAMES, Settings
from foreframe.data.clips.measures import measured
from foreframe.data.clips.source import Source
from foreframe.models import stored_models
from foreframe.runs import config_checks, migration
from foreframe.utils.clip import Layout
from foreframe.utils.errors import UserError
from foreframe.utils.files import PARTIAL, write_json
from foreframe.utils.scaling import Scaling

FORMAT_VERSION = 2
_PACKAGES = {"foreframe", "tensorflow", "jax", "keras", "numpy", "opencv-python-headless"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScheduleChange:
    """A change to the length of a run that had begun."""

    step: int  # The last step under the earlier schedule.
    steps: int  # The new --steps.
    before: int  # --lr_decay_steps until then,
    after: int  # and from then on.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """All that is needed, beside a checkpoint, to use a run when its data has gone."""

    settings: Settings
    layout: Layout
    scaling: Scaling
    flags: list[str]  # The names of the flags that started the run.
    fingerprint: str
    actions: bool  # These four are as in `data.dataset.Dataset`.
    value_range: str | None
    labels: list[str]
    grid: dict[str, Any] = dataclasses.field(default_factory=dict)
    reading: int = migration.REVISION  # When the run began. Only `migration` interprets it.
    classes: list[str] = dataclasses.field(default_factory=list)  # The labels that it was trained on.
    replans: list[ScheduleChange] = dataclasses.field(default_factory=list)  # Named as in config.json.
    stored_version: int = FORMAT_VERSION  # Of the config.json that it was read from.

    @classmethod
    def of_new_run(cls, settings: Settings, source: Source, *, flags: Iterable[str]) -> Self:
        """Measures what a run must remember of its data."""
        dataset = source.dataset
        return cls(
            settings=settings,
            layout=source.layout,
            scaling=source.measure_scaling(),
            flags=sorted(flags),
            fingerprint=source.fingerprint,
            actions=dataset.actions,
            value_range=dataset.value_range,
            labels=list(dataset.labels),
            grid=dataset.grid | measured(dataset, source.layout, source.options),
            classes=source.classes,
        )

    @property
    def values_in_clip(self) -> int:
        """Of the frames of one training clip."""
        return self.settings.data.length * self.layout.height * self.layout.width * self.layout.channels

    def write(self, folder: Path) -> None:
        """Stores it as config.json, with the versions of the packages in use."""
        installed = {d.name.lower().replace("_", "-"): d.version for d in importlib.metadata.distributions()}
        versions = {"python": platform.python_version()} | {n: installed.get(n) for n in sorted(_PACKAGES)}
        facts = dataclasses.asdict(self)
        del facts["settings"], facts["stored_version"]
        stored = {"format_version": FORMAT_VERSION, **self.settings.flat(), "versions": versions, "facts": facts}
        write_json(folder / "config.json", stored)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The config.json of a run folder. Reading it imports nothing that it names."""
        path = folder / "config.json"
        if not path.is_file():
            raise UserError(f"{folder} is not a run folder: it has no config.json. Train first, or check --run.")
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] <= FORMAT_VERSION:
                config = cls._from(stored)
                if stored_models.is_stored(config.settings.model.model):
                    stored_models.offer(config.settings.model.model, folder)
                return config
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise UserError(f"{path} is damaged, or is not Foreframe's ({reason}).") from None
        raise UserError(f"{folder} has format version {stored['format_version']}; it needs a newer Foreframe.")

    @classmethod
    def _from(cls, stored: dict[str, Any]) -> Self:
        facts = stored["facts"]
        facts |= {"layout": Layout(**facts["layout"]), "scaling": Scaling(**facts["scaling"])}
        facts["replans"] = [ScheduleChange(**change) for change in facts.get("replans", [])]
        values = {name: value for name, value in stored.items() if name not in RESERVED_NAMES}
        if stored["format_version"] == 1:
            values, facts = migration.upgrade(values, facts)
        config = cls(settings=Settings.pick(values), stored_version=stored["format_version"], **facts)
        config_checks.check_types(config, cls, "config.json")
        config_checks.check_facts(config.settings, config.layout, config.scaling, config.classes)
        if config.layout.kind == "particles":
            config_checks.check_particles(config.layout, config.grid)
        return config


def write_digests(folder: Path, digests: Mapping[str, str]) -> None:
    """Stores `Inventory.digests` of the run's data."""
    write_json(folder / "data.json", digests)


def read_digests(folder: Path) -> dict[str, str]:
    """Empty for generated data, and if the file is missing or damaged."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        if isinstance(digests := json.loads((folder / "data.json").read_bytes()), dict):
            return digests
    return {}


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds the folder for this job. The system drops the lock when the process ends, however it ends."""
    import fcntl  # Windows has none, and is told so by `Request`.

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another job is training in {folder}. Wait for it, or give another --run.") from None
        except OSError:
            print(f"Warning: the file system of {folder} has no locks, so a second job would go unnoticed.")
        for leftover in [*folder.glob(f"{PARTIAL}*"), *folder.glob(f"*/{PARTIAL}*")]:
            leftover.unlink(missing_ok=True)
        yield


class MetricsLog:
    """One JSON object a line. It is flushed to disk before each checkpoint, and cut back to it on resuming."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "metrics.jsonl"

    def rewind(self, step: int) -> dict[str, Any]:
        """Drops the lines after `step`, reading from the end, and returns the last one kept."""
        kept: dict[str, Any] = {}
        with self.path.open("ab+") as file:
            if end := file.seek(0, os.SEEK_END):
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                    while end:
                        start = text.rfind(b"\n", 0, end - 1) + 1
                        if (line := _parse(text[start:end])) and line["step"] <= step:
                            kept = line
                            break
                        end = start
                file.truncate(end)
        return kept

    def append(self, line: dict[str, Any]) -> None:
        """Adds one step's metrics."""
        with self.path.open("a") as file:
            file.write(json.dumps(line, allow_nan=False) + "\n")

    def sync(self) -> None:
        """Waits until every line is on disk."""
        with self.path.open("a") as file:
            os.fsync(file.fileno())

    def read(self) -> list[dict[str, Any]]:
        """Every whole line."""
        lines = self.path.read_bytes().splitlines(keepends=True) if self.path.exists() else []
        return [line for line in map(_parse, lines) if line]


def _parse(line: bytes) -> dict[str, Any] | None:
    """None for a line that a kill cut short, or that is damaged."""
    with contextlib.suppress(ValueError):
        found = json.loads(line)
        if line.endswith(b"\n") and isinstance(found, dict) and isinstance(found.get("step"), int):
            return found
    return None
