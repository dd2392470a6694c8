"""Opening run folders of format version 1, which releases cc2cc3e and fe338d0 wrote. Nothing else knows about them.

They lack later settings, and did not store their splits, so those are worked out here as the releases did.
"""

import collections
import contextlib
import dataclasses
import re
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from foreframe.data import FORMATS
from foreframe.data.clips.source import read_dataset
from foreframe.data.dataset import Part
from foreframe.data.files.cache import digest
from foreframe.data.options import DataOptions
from foreframe.data.sequences import Sequences
from foreframe.data.splits import cameras, division
from foreframe.data.splits.history import History
from foreframe.data.splits.names import split_named, split_of_folders
from foreframe.data.splits.segments import SEGMENT, TEST, TRAIN, UNDECIDED, VALIDATION, lengths_of, stated_segments
from foreframe.data.splits.signatures import signatures_of
from foreframe.data.tables.csv_files import is_unnamed
from foreframe.data.tables.series import as_flag
from foreframe.utils.errors import UserError
from foreframe.utils.scaling import Scaling

REVISION = 3  # Stored as `reading` in config.json. A run of cc2cc3e has 1, or none, and a run of fe338d0 has 2.
# Settings that a release lacked, with the values that do what it did, whatever the defaults are now.
_ADDED_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(["muon", "lr_cosine", "labels", "instructions"], False),
    **dict.fromkeys(["minutes", "patience", "captions", "include", "level", "missing", "time_column", "group_columns"]),
    **dict.fromkeys(["inputs", "validation_from", "test_from"]),
    "held_out": 0.1,
    "curriculum_steps": 500,
}

_VIEW = re.compile(r"cam|view|wrist|(?<![a-z])(top|front|side|left|right)(?![a-z])", re.IGNORECASE)


def upgrade(values: dict[str, Any], facts: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and facts of a config.json of version 1, with those that it lacks."""
    facts = {"reading": 1} | facts
    return _with_old_units_and_columns(_ADDED_SETTINGS | values, facts), facts


def validates_whole_maps(revision: int) -> bool:
    """The best score of a run that cc2cc3e began is of whole maps, however large, so later scores must be too."""
    return revision == 1


def validates_by_mse(revision: int) -> bool:
    """The checkpoints of a run that cc2cc3e began hold its best squared error, whatever its objective."""
    return revision == 1


def predicts_from_latest(revision: int) -> bool:
    """Those releases took a run's latest checkpoint unless told otherwise, and their runs still predict as they did."""
    return revision < 3


def with_action_ranges(scaling: Scaling, measure: Callable[[], Scaling]) -> Scaling:
    """A run of cc2cc3e lacks the range of its actions, which `measure` then takes from its training data."""
    if scaling.vector_ranges:
        return scaling
    try:
        return dataclasses.replace(scaling, vector_ranges=measure().vector_ranges)
    except UserError as error:
        raise UserError(f"This older run needs its training data for the range of its actions. {error}") from None


def _with_old_units_and_columns(values: dict[str, Any], facts: Mapping[str, Any]) -> dict[str, Any]:
    dataset, labels = values["dataset"], facts["labels"]
    if dataset == "lerobot":
        values = values | {"raw_values": True}  # Depth cameras were read as pictures.
    if dataset == "series" and labels and not values["columns"] and not is_unnamed(labels):
        values = values | {"columns": as_flag(labels)}
    if facts["reading"] > 1:
        return values
    return {"split_cuts": dataset != "videos", "raw_values": "raw_values" in FORMATS[dataset].flags} | values


def history(
    options: DataOptions,
    ancestors: History,
    fingerprint: str,
    digests: Mapping[str, str],
    reading: int,
    at_hand: Sequences | None,
) -> History:
    """A run's splits, from its own data or from a copy `at_hand`. Either may have gained files since."""
    if options.dataset == "run" or FORMATS[str(options.dataset)].generated:
        return ancestors

    def candidates() -> Iterable[Sequences]:
        yield from [at_hand] if at_hand and at_hand.options.dataset == options.dataset else []
        with contextlib.suppress(UserError):
            yield Sequences(options, read_dataset(options))

    for sequences in candidates():
        parts = parts_as_trained(sequences, fingerprint, digests)
        if parts is not None and not sequences.inventory.changed(digests):
            if division.is_generated(sequences):
                return ancestors
            return division.with_history(sequences, _old_splits(sequences, parts, options, reading), ancestors)
    return ancestors._replace(complete=False)


def parts_as_trained(sequences: Sequences, fingerprint: str, files: Iterable[str]) -> dict[int, Part] | None:
    """The parts that have a run's `fingerprint`, by their numbers. They are all of them, or else those of `files`."""
    every = dict(enumerate(sequences.dataset.parts))
    known = {str(path) for name in files for path in (name, *PurePosixPath(name).parents)}
    some = {number: part for number, part in every.items() if known & {part.name, part.name.rpartition(":")[0]}}
    for parts in (every, some):
        for named in (parts, _with_old_split_names(parts, str(sequences.options.dataset))):
            if digest([(p.name, p.split, p.endless or int(np.sum(p.lengths))) for p in named.values()]) == fingerprint:
                return named
    return None


def _with_old_split_names(parts: dict[int, Part], dataset: str) -> dict[int, Part]:
    """Only plain words named a folder's split, and only arrays and tables had sets of files such as X_train."""
    stems = {number: PurePosixPath(part.name.partition(":")[0]).stem for number, part in parts.items()}
    in_a_set = dataset != "videos" and len({split_named([stem]) for stem in stems.values()} - {None}) > 1

    def split(number: int, part: Part) -> str | None:
        names = [*([] if dataset == "videos" else [stems[number]]), *part.name.replace(":", "/").split("/")]
        return split_of_folders(names) or (split_named([stems[number]]) if in_a_set else None)

    return {number: dataclasses.replace(part, split=split(number, part)) for number, part in parts.items()}


def _old_splits(sequences: Sequences, parts: dict[int, Part], options: DataOptions, reading: int) -> np.ndarray:
    """The segments in the order in which the run was trained on them."""
    dataset = options.dataset
    whole = [dataclasses.replace(parts.get(n, part), holes=()) for n, part in enumerate(sequences.dataset.parts)]
    table = stated_segments(dataclasses.replace(sequences.dataset, parts=whole))
    table = table[np.isin(table["part"], list(parts))]
    # Release fe338d0 looked for sliding windows, copies and views in arrays and videos, but not in tables.
    searched = reading > 1 and dataset in ("videos", "arrays", "series") and not whole[0].titles
    overlaps = {number: _overlap(part) if searched else 0 for number, part in parts.items()}
    groups, in_time = _related(sequences, parts) if searched and not any(overlaps.values()) else ({}, False)
    order = np.zeros(len(table), "int64")  # In which groups were held out.
    for number, part in parts.items():
        rows = np.arange(*table["part"].searchsorted([number, number + 1]))
        shared = part.name if dataset == "videos" or overlaps[number] else None if dataset == "arrays" else part.group
        order[rows] = _random_numbers(shared or part.name, 1 if shared else len(rows))
        for index, name in (dict(part.groups) | groups.get(number, {})).items():
            order[rows[table["sequence"][rows] == index]] = _random_numbers(name, 1)
    return _divide(table, order, options, in_time=in_time or dataset == "climate", parts=parts, overlaps=overlaps)


def _random_numbers(name: str, count: int) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(name.encode(errors="surrogateescape"))).integers(2**62, size=count)


def _overlap(part: Part) -> int:
    """With how many of the next each sequence of an array shares frames, if they are sliding windows."""
    count, length, shifts = len(part.lengths), int(part.lengths[0]), []
    if count < 3 or len(set(part.lengths)) > 1:
        return 0
    for row in np.unique(np.linspace(0, count - 2, 5).astype(int)).tolist():
        first, second = ([one.tobytes() for one in part.read(n, np.arange(length)).frames] for n in (row, row + 1))
        if len(set(first)) > length / 2:
            last = length if len(first[0]) > 64 else length - 1
            shifts.append(next((k for k in range(1, last) if first[k:] == second[:-k]), 0))
    shift = max(shifts, key=shifts.count, default=0)
    return (length - 1) // shift if shift and shifts.count(shift) > 1 else 0


def _related(sequences: Sequences, parts: dict[int, Part]) -> tuple[dict[int, dict[int, str]], bool]:
    """The group of each copy or view, by part and sequence, and whether all the sequences are one group."""
    from scipy.sparse import coo_array, csgraph

    members = [(number, index) for number, part in parts.items() for index in range(len(part.lengths))]
    signatures, firsts = signatures_of(sequences), np.cumsum([0, *(len(p.lengths) for p in sequences.dataset.parts)])
    values = np.split(signatures.values, signatures.frames.searchsorted(signatures.starts[1:]))

    def episode(part: Part) -> Hashable:
        numbers = cameras.numbers_in(part.name)
        is_view = len(part.lengths) == 1 and (numbers or cameras.CAMERA.search(part.name))
        return (part.split, int(part.lengths[0]), *numbers) if is_view else None

    def content(number: int, index: int) -> Hashable:
        if parts[number].file:
            return int(parts[number].lengths[0]), values[firsts[number]].tobytes() or parts[number].keys[0]
        return parts[number].keys[index] if parts[number].keys else None

    def joined(families: list[list[int]]) -> list[list[int]]:
        links = np.array([(family[0], one) for family in families for one in family], int).reshape(-1, 2).T
        graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(members),) * 2)
        return _families(csgraph.connected_components(graph, directed=False)[1].tolist())

    views = [family for family in _families(episode(parts[n]) for n, _ in members) if len(family) <= cameras.MOST_VIEWS]
    if views and len(views[0]) == len(members) and not any(_VIEW.search(p.name) for p in parts.values()):
        views = []
    copies = _families(content(*member) for member in members)
    families = joined(views + copies)
    if copies and len(families[0]) == len(members):
        families = views
    groups: dict[int, dict[int, str]] = collections.defaultdict(dict)
    for family in families:
        name = f"{parts[members[family[0]][0]].name} #{members[family[0]][1]}".removesuffix(" #0")
        for number, index in (members[one] for one in family):
            groups[number][index] = name
    return groups, bool(families) and len(families[0]) == len(members)


def _families(keys: Iterable[Hashable]) -> list[list[int]]:
    found = collections.defaultdict(list)
    for position, key in enumerate(keys):
        found[key].append(position)
    return [family for key, family in found.items() if len(family) > 1 and key is not None]


def _divide(
    table: np.ndarray,
    order: np.ndarray,
    options: DataOptions,
    *,
    in_time: bool,
    parts: dict[int, Part],
    overlaps: dict[int, int],
) -> np.ndarray:
    if options.resplit or (table["split"] == VALIDATION).all():
        table["split"] = UNDECIDED
    wanted = [split for split in (VALIDATION, TEST) if split not in table["split"]]
    table["split"][table["split"] == UNDECIDED] = TRAIN
    training = (table["split"] == TRAIN) & (lengths_of(table) >= options.shortest_sequence)
    groups, used = np.unique(order[training]), np.unique(table["part"][training]).tolist()
    if wanted and training.any() and (in_time or training.sum() == 1):
        return np.concatenate([*(_cut_in_time(row, wanted, options.span) for row in table[training]), table[~training]])
    if wanted and len(groups) == len(used) == 1:
        if overlaps[used[0]]:
            return np.concatenate([_divide_windows(table[training], wanted, overlaps[used[0]]), table[~training]])
        if parts[used[0]].continuous:
            return np.concatenate([_divide_record(table[training], wanted, options.span), table[~training]])
    if len(groups) <= len(wanted) + 1:
        frames = [np.sum(lengths_of(table), where=training & (order == group)) for group in groups]
        groups = groups[np.argsort(frames, kind="stable")]
    count = max(1, round(0.1 * len(groups)))
    for place, split in enumerate(wanted[: max(0, len(groups) - 1)]):
        table["split"][training & np.isin(order, groups[place * count : (place + 1) * count])] = split
    return table


def _cut_in_time(segment: np.void, wanted: list[int], span: int) -> np.ndarray:
    length = int(segment["stop"] - segment["start"])
    wanted = wanted[: (length - span) // (span + 1)] if length >= span else []
    pieces = np.repeat(segment, 1 + len(wanted))
    if wanted:
        size = max(span, int(0.1 * length))
        gap = max(1, min(span, (length - span - len(wanted) * size) // (2 * len(wanted))))
        pieces["stop"] -= (size + gap) * np.arange(len(wanted), -1, -1)
        pieces["start"][1:], pieces["split"][1:] = pieces["stop"][1:] - size, wanted
    return pieces


def _divide_record(table: np.ndarray, wanted: list[int], span: int) -> np.ndarray:
    rest, held = list(table), list[np.void]()
    size = max(span, int(0.1 * np.sum(lengths_of(table))))
    for split in reversed(wanted):
        needed = size
        while needed >= span:
            piece = rest[-1].copy()
            if piece["stop"] - piece["start"] >= needed + 2 * span:
                piece["start"] = piece["stop"] - needed
                rest[-1]["stop"] = piece["start"] - span
            elif len(rest) > 1:
                rest.pop()
            else:
                break
            piece["split"], needed = split, needed - (piece["stop"] - piece["start"])
            held.insert(0, piece)
    return np.array(rest + held, SEGMENT)


def _divide_windows(table: np.ndarray, wanted: list[int], overlap: int) -> np.ndarray:
    count, kept, end = max(1, round(0.1 * len(table))), np.ones(len(table), bool), len(table)
    for split in reversed(wanted[: (len(table) - 1) // (count + overlap)]):
        table["split"][end - count : end] = split
        end -= count + overlap
        kept[end : end + overlap] = False
    return table[kept]
