"""The splits of a data set: for a new run, and for scoring a run on data that it may have met."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from foreframe.data.dataset import SPLITS
from foreframe.data.sequences import Sequences
from foreframe.data.splits import holdout
from foreframe.data.splits.history import Divided, History
from foreframe.data.splits.segments import TEST, TRAIN, UNDECIDED, UNUSED, VALIDATION, frames_in, lengths_of, relabel
from foreframe.data.splits.signatures import Signatures, signatures_of
from foreframe.data.splits.timeline import Timeline, align
from foreframe.data.times.moments import seconds_of
from foreframe.data.times.time_steps import as_text
from foreframe.utils.errors import UserError

_HELD_OUT = (VALIDATION, TEST)
_FEW_DATES = 40


@dataclasses.dataclass(frozen=True)
class Division:
    """`segments` with their splits, and the `history` of a run that trains on them."""

    segments: np.ndarray
    history: History = dataclasses.field(default_factory=History)
    notes: Sequence[str] = ()
    left_out: int = 0  # Frames that would be held out, but for having been trained on.
    refusal: str | None = None  # Why no new run may begin with it.


def as_stated(sequences: Sequences) -> Division:
    """The data's own splits, without a look at its frames."""
    return Division(sequences.stated)


def is_generated(sequences: Sequences) -> bool:
    """Whether every clip is drawn anew, so that none can be met twice."""
    return all(part.endless for part in sequences.dataset.parts)


def divide(sequences: Sequences, ancestors: History | None = None) -> Division:
    """The splits of a new run. What its `ancestors` were trained on is not held out."""
    ancestors, options, notes = ancestors or History(), sequences.options, []
    if is_generated(sequences):
        made_from = sequences.dataset.made_from
        return Division(sequences.stated, History.of_ancestors([ancestors, made_from]) if made_from else ancestors)
    signatures = signatures_of(sequences)
    timeline = align(sequences, signatures)
    stated = _placed(sequences.stated, timeline)
    if only_validation := (stated["split"] == VALIDATION).all():
        notes.append("Warning: only validation files were found, so they are divided anew.")
    periods = _asked_periods(sequences)
    if options.resplit or only_validation or periods:
        stated["split"][[not sequences.dataset.parts[part].endless for part in stated["part"].tolist()]] = UNDECIDED
    for split, first, last in periods:
        stated = relabel(stated, *holdout.frames_dated(sequences.dates or [], first, last), split, only=[UNDECIDED])
    inherited = _Recall(sequences, signatures, ancestors.data_sets())

    named = stated.copy()
    named["split"][named["split"] == UNDECIDED] = TRAIN
    named = _without_shared(inherited.relabel(named, UNUSED, only=_HELD_OUT), timeline)
    chosen = _hold_out(named, sequences, signatures, timeline, inherited)
    if not _has_clips(chosen, sequences, TRAIN):
        chosen = named
    apart = _without_shared(chosen, timeline)
    table = inherited.relabel(apart, UNUSED, only=_HELD_OUT)

    if timeline.shared:
        notes.append(
            f"{timeline.shared:,} sequences share frames or an episode with others, and are divided with them."
        )
    left_out = frames_in(named, UNUSED) + frames_in(table, UNUSED) - frames_in(chosen, UNUSED)
    if left_out:
        trained = "this run or its ancestors train" if ancestors.data_sets() else "this run trains"
        notes.append(
            f"Left out {left_out:,} held-out frames, which {trained} on, or which are in both held-out splits."
        )
    refusal = None
    if _has_clips(chosen, sequences, *_HELD_OUT) and not _has_clips(apart, sequences, *_HELD_OUT):
        refusal = (
            f"The sequences of {options.data} repeat one another's frames throughout, so no split is free of training "
            "frames. Add other sequences, or pass --held_out=0 to train without held-out scores."
        )
    own = Divided(signatures, table, holdout.periods_of(table, sequences.dates))
    return Division(table, ancestors._replace(own=own), notes, left_out, refusal)


def _asked_periods(sequences: Sequences) -> list[tuple[int, float, float]]:
    """The split, first date and last date of what --validation_from and --test_from hold out.

    Without --test_from, the later half of the validation period is for testing.
    """
    options, dataset = sequences.options, sequences.dataset
    if not (asked := {name: text for name in ("validation_from", "test_from") if (text := getattr(options, name))}):
        return []
    if not sequences.dates:
        raise UserError(f"--{next(iter(asked))} needs dates, and {options.data or 'this data'} has none.")
    moments, calendar = np.unique(np.concatenate(sequences.dates)), dataset.grid.get("calendar")
    firsts = {}
    for name, text in asked.items():
        firsts[name] = moments.searchsorted(seconds_of(text, flag=name, calendar=calendar, zone=dataset.parts[0].zone))
        if not 0 < firsts[name] < len(moments):
            earliest, latest = as_text(moments[[0, -1]], calendar or "standard")
            raise UserError(f"--{name}={text} must lie after the data's first date, {earliest}, and by {latest}.")
    test = firsts.get("test_from") or (firsts["validation_from"] + len(moments) + 1) // 2
    if (validation := firsts.get("validation_from", 0)) >= test:
        raise UserError("--validation_from must be earlier than --test_from.")
    spans = [(VALIDATION, validation, test)] * bool(validation) + [(TEST, test, len(moments))]
    return [(split, moments[start], moments[stop - 1]) for split, start, stop in spans if stop > start]


def _hold_out(
    table: np.ndarray, sequences: Sequences, signatures: Signatures, timeline: Timeline, inherited: "_Recall"
) -> np.ndarray:
    """Fills the empty splits from the training frames."""
    wanted, share = [split for split in _HELD_OUT if not frames_in(table, split)], sequences.options.held_out
    if not (wanted and share and frames_in(table, TRAIN)):
        return table
    table, dates = table.copy(), sequences.dates
    table["split"][table["split"] == TRAIN] = UNDECIDED
    chosen = holdout.by_date(table, dates, wanted, share) if dates else table
    # The members of an ensemble, or the shops of a panel, may share too few dates for a clip in each split.
    few_dates = dates and len(timeline.bounds) > 2 and len(np.unique(np.concatenate(dates))) < _FEW_DATES
    if not dates or (few_dates and not _has_clips(chosen, sequences, *wanted)):
        marked = inherited.relabel(table, TRAIN, only=[UNDECIDED])
        trained = marked["record"][marked["split"] == TRAIN]
        chosen = holdout.by_record(table, timeline, signatures.keys, trained, wanted, share)
    chosen["split"][chosen["split"] == UNDECIDED] = TRAIN
    return chosen


def with_history(sequences: Sequences, table: np.ndarray, ancestors: History) -> History:
    """The history of a run that was trained under a `table` made elsewhere, whose held-out frames are checked here."""
    signatures = signatures_of(sequences)
    timeline = align(sequences, signatures)
    inherited = _Recall(sequences, signatures, ancestors.data_sets())
    table = _without_shared(inherited.relabel(_placed(table, timeline), UNUSED, only=_HELD_OUT), timeline)
    return ancestors._replace(own=Divided(signatures, table, holdout.periods_of(table, sequences.dates)))


def for_scoring(sequences: Sequences, histories: Sequence[History], split: str, *, is_own: bool = False) -> Division:
    """The splits under which runs are scored on `split`. No frame that any of them was trained on is held out.

    Frames of the first run's data keep their split. Others are in the split that the data names or, if it does not
    name `split`, in that. `is_own` says that the data is the first run's, unchanged.
    """
    (first, *others), code = histories, SPLITS.index(split)
    if is_generated(sequences):
        return Division(sequences.stated)
    if is_own and first.own:
        asked = table = first.own.segments
    else:
        asked = _placed(sequences.stated, align(sequences, signatures_of(sequences)))
        if sequences.options.resplit or code not in asked["split"]:
            asked["split"] = UNDECIDED
        recall = _Recall(sequences, signatures_of(sequences), first.data_sets())
        table = recall.relabel(asked, TRAIN, only=[UNDECIDED, *_HELD_OUT])
        for known in (VALIDATION, TEST, UNUSED):
            table = recall.relabel(table, known, only=[UNDECIDED], known_as=known)
        table = table.copy()
        table["split"][table["split"] == UNDECIDED] = UNUSED if code == TRAIN else code
    if others:
        recall = _Recall(sequences, signatures_of(sequences), History.of_ancestors(others).data_sets())
        table = recall.relabel(table, TRAIN, only=_HELD_OUT)
    return Division(table, left_out=0 if code == TRAIN else frames_in(table, TRAIN) - frames_in(asked, TRAIN))


class _Recall:
    """Finds the frames of earlier data sets among these sequences: by their content, and by their dates."""

    def __init__(self, sequences: Sequences, signatures: Signatures, earlier: Sequence[Divided]) -> None:
        self._sequences = sequences
        self._aligned = [(align(sequences, signatures, one.signatures), one.segments) for one in earlier]
        # The same variables at the same dates are the same weather, at another station or after any correction.
        dated = [one.periods for one in earlier if len(one.periods) and _same_variables(one.signatures, signatures)]
        self._periods = [row for periods in dated for row in periods]
        # What is left between the periods, once they are marked, are the gaps that keep the splits apart.
        self._periods += [(UNUSED, periods[:, 1].min(), periods[:, 2].max()) for periods in dated]

    def relabel(self, table: np.ndarray, split: int, *, only: Sequence[int], known_as: int = TRAIN) -> np.ndarray:
        """As `segments.relabel`, for the frames that were in the split `known_as`."""
        for timeline, segments in self._aligned:
            known = segments[segments["split"] == known_as]
            table = timeline.relabel_same(table, known, split, only=only, first=len(self._sequences.lengths))
        for code, first, last in self._periods:
            if code == known_as and (dates := self._sequences.dates):
                table = relabel(table, *holdout.frames_dated(dates, first, last), split, only=only)
        return table


def _same_variables(ours: Signatures, theirs: Signatures) -> bool:
    return ours.kind == theirs.kind and bool(set(ours.names) & set(theirs.names))


def _placed(table: np.ndarray, timeline: Timeline) -> np.ndarray:
    table = table.copy()
    table["record"], table["origin"] = timeline.records[table["number"]], timeline.origins[table["number"]]
    return table


def _without_shared(table: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Drops held-out frames that are also training frames, and validation frames that are also test frames."""
    for kept, losing in ((TRAIN, _HELD_OUT), (TEST, [VALIDATION])):
        table = timeline.relabel_same(table, table[table["split"] == kept], UNUSED, only=losing)
    return table


def _has_clips(table: np.ndarray, sequences: Sequences, *splits: int) -> bool:
    return bool((lengths_of(table)[np.isin(table["split"], splits)] >= sequences.options.shortest_sequence).any())
