"""A run's record of its splits: splits.npz, which jobs read, and splits.csv, which people do."""

import csv
import dataclasses
import functools
from pathlib import Path

from foreframe.config import pretrained
from foreframe.config.settings import Flags
from foreframe.data.clips.source import Source, read_dataset
from foreframe.data.dataset import SPLITS
from foreframe.data.options import DataOptions
from foreframe.data.sequences import Sequences
from foreframe.data.splits import division, dryness
from foreframe.data.splits.division import Division
from foreframe.data.splits.history import History
from foreframe.data.splits.segments import UNUSED
from foreframe.data.values.offsets import relative_to
from foreframe.runs import migration
from foreframe.runs.checkpoints import named
from foreframe.runs.folder import Config, read_digests
from foreframe.utils.errors import UserError
from foreframe.utils.files import replacing

_MOST_GENERATIONS = 20  # Folders can be reused, so that runs name one another as their start.
UNKNOWN = "Warning: not all that {} was trained on is on record, so its held-out clips may not be new to it."


def write_history(folder: Path, sequences: Sequences, splits: Division) -> None:
    """Stores both files."""
    splits.history.write(folder / "splits.npz")
    write_table(folder / "splits.csv", sequences, splits)


def write_table(path: Path, sequences: Sequences, splits: Division) -> None:
    """A row `sequence,start,stop,split` for each stretch of frames that is in a split, and is not generated."""
    rows = splits.segments[splits.segments["split"] < UNUSED][["number", "part", "sequence", "start", "stop", "split"]]
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["sequence", "start", "stop", "split"])
        for _, part, sequence, start, stop, split in sorted(rows.tolist()):
            if not sequences.dataset.parts[part].endless:
                table.writerow([sequences.name(part, sequence), start, stop, SPLITS[split]])


def read_history(folder: Path, at_hand: Sequences | None = None, generation: int = 0) -> History:
    """What a run was trained on. Runs of format version 1 need their data for it, which may be that `at_hand`."""
    if (folder / "splits.npz").exists():
        return History.read(folder / "splits.npz")
    if generation > _MOST_GENERATIONS or not (folder / "config.json").exists():
        return History(complete=False)
    config = Config.read(folder)
    if config.stored_version > 1:
        return History(complete=False)
    data = config.settings.data
    ancestors = inherited(config.settings.run.init_from, data, at_hand, generation + 1)
    return migration.history(data, ancestors, config.fingerprint, read_digests(folder), config.reading, at_hand)


def inherited(init_from: str | None, data: DataOptions, at_hand: Sequences | None, generation: int = 0) -> History:
    """From the run of --init_from, and from one that is --data."""
    folders = [named(init_from)[0]] if init_from else []
    folders += [Path(str(data.data))] if data.dataset == "run" else []
    return History.of_ancestors(read_history(folder, at_hand, generation) for folder in folders)


def is_own(folder: Path, config: Config, sequences: Sequences, history: History) -> bool:
    """Whether these are the sequences of the run's stored splits, in the same order."""
    if history.own is None or sequences.lengths.tolist() != history.own.signatures.lengths.tolist():
        return False
    return _has_its_names(config, sequences) and not sequences.inventory.changed(read_digests(folder))


def _has_its_names(config: Config, sequences: Sequences) -> bool:
    if config.stored_version == 1:
        return migration.parts_as_trained(sequences, config.fingerprint, {}) is not None
    return sequences.fingerprint == config.fingerprint


def new_division(flags: Flags, sequences: Sequences) -> Division:
    """The splits of a new run."""
    fine_tunes = pretrained.starts_run(flags, sequences.dataset.kind, sequences.options.dataset)
    init_from = pretrained.NAME if fine_tunes else flags.get("init_from")
    ancestors = inherited(init_from, sequences.options, sequences)
    splits = division.divide(sequences, ancestors)
    unknown = [] if ancestors.complete else [UNKNOWN.format("the run that this one learns from")]
    return dataclasses.replace(splits, notes=[*splits.notes, *dryness.warnings(sequences, splits.segments), *unknown])


def own_source(folder: Path, config: Config, options: DataOptions) -> Source:
    """A run's data under its own splits, or a refusal if that is no longer what it was."""
    dataset, splits = relative_to(read_dataset(options), config.grid), functools.partial(_own_division, folder, config)
    return Source(options, dataset, division=splits, classes=config.classes)


def _own_division(folder: Path, config: Config, sequences: Sequences) -> Division:
    digests = read_digests(folder)
    if changed := sequences.inventory.changed(digests):
        raise UserError(
            f"{changed} has changed since this run began. Put it back, or give a new --run with --init_from. "
            f"If its clips are the same, delete {folder / 'data.json'} to go on."
        )
    history = read_history(folder, sequences)
    if history.own and is_own(folder, config, sequences, history):
        return Division(history.own.segments, history)
    # A later release may find other sequences in the same files.
    same_files = config.stored_version == 1 and bool(digests) and digests == sequences.inventory.digests()
    if not (_has_its_names(config, sequences) or same_files):
        raise UserError(
            f"--data={sequences.options.data} no longer holds the sequences that {folder} began with. "
            "Put them back, or give a new --run with --init_from."
        )
    if division.is_generated(sequences):
        return Division(sequences.stated, history)
    anew = division.divide(sequences, History.of_ancestors([history])._replace(complete=False))
    return dataclasses.replace(anew, notes=[*anew.notes, UNKNOWN.format(folder)])
