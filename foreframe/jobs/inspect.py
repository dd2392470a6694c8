"""The inspect job: what a data set holds, as the trainer would see it."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.config.keywords import Data, as_request
from foreframe.data.clips import framing
from foreframe.data.clips.appearance import Appearance, appearance_of
from foreframe.data.clips.source import Source
from foreframe.data.dataset import SPLITS
from foreframe.data.files.cache import write_rows
from foreframe.data.values.offsets import restored
from foreframe.inference.cases import appearance, select
from foreframe.inference.inputs import open_new_source
from foreframe.reports import sheets, text
from foreframe.reports.colouring import Shown, strips_of
from foreframe.reports.palette import variables_of
from foreframe.reports.particles import drawn
from foreframe.reports.plots import Series, plot_series
from foreframe.runs import history, outputs
from foreframe.utils.errors import UserError
from foreframe.utils.files import replacing

_SHOWN, _MEASURED, _FRAMES_AT_ONCE, _LISTED = 6, 32, 32, 64


def inspect(data: Data | None = None, **flags: Any) -> None:
    """Describes `data`, saves a contact sheet, and with `output` its first sequence or its splits."""
    outputs.check_request(request := as_request("inspect", flags | {"data": data}))
    output = Path(request.use.output) if request.use.output else None
    if output and output.suffix.lower() not in (".npy", ".csv", ".png"):
        raise UserError(
            f"--output of inspect must end in .npy (the first sequence), .csv (the splits) or .png, got {output}."
        )
    source = open_new_source(request)
    options = source.options
    print(*_description(source), *source.dataset.details, *_vectors(source), *source.notes, sep="\n")
    if source.division.refusal:
        print(f"Warning: training would be refused. {source.division.refusal}")

    shown, low, high, missing = {}, np.inf, -np.inf, []
    looks = {}
    every = max(1, min(_MEASURED, len(source.windows("all"))) // _SHOWN)
    for number, (name, frames, maps, look) in enumerate(_sample(source)):
        low, high = np.nanmin(frames, initial=low), np.nanmax(frames, initial=high)
        missing.append(np.isnan(frames).mean())
        if number % every == 0:
            if maps is None or source.layout.traits.on_grid:
                shown[name], looks[name] = frames, look
            else:
                shown[name], looks[name] = drawn(frames, maps[0]), Appearance()
    span = f"{low:.13g} to {high:.13g}" if "offset" in source.dataset.grid else f"{low:.6g} to {high:.6g}"
    print(f"Range: {span}, {np.mean(missing):.1%} missing, in {len(missing)} evenly spread clips")

    is_sheet = output and output.suffix.lower() == ".png"
    sheet = output if output and is_sheet else Path(request.launch.run or "trained/inspect", f"{options.dataset}.png")
    _contact_sheet(shown, looks, source, sheet)
    print(f"Contact sheet: {sheet}")
    if output and output.suffix.lower() == ".csv":
        history.write_table(output, source, source.division)
        print(f"Splits: {output}")
    elif output and not is_sheet:
        with replacing(output) as partial:
            write_rows(partial, _first_sequence(source))
        print(f"First sequence, {source.name(0, 0)}: {output}")


def _description(source: Source) -> list[str]:
    layout, options, dataset = source.layout, source.options, source.dataset
    lengths = np.concatenate([part.lengths for part in dataset.parts])
    span = f"{lengths.min()}" if lengths.min() == lengths.max() else f"{lengths.min()} to {lengths.max()}"
    rows = [["Split", "sequences", "frames", "clips"]]
    for split in SPLITS:
        windows = source.windows(split, every=1 if split == "train" else None)
        table = windows.table
        counts = (len(np.unique(table[["part", "sequence"]])), np.sum(table["stop"] - table["start"]), len(windows))
        endless = split == "train" and dataset.parts[0].endless
        rows.append([f"  {split}", *("endless" if endless else str(count) for count in counts)])
    values = (layout.vectors or layout.maps) if layout.traits.on_grid else 0
    conditioning = f", conditioned on {values} values" if values else ""
    return [
        f"Format: {options.dataset} ({layout.kind})",
        f"Sequences: {len(lengths)}, of {span} frames; usually {source.native[0]}x{source.native[1]}",
        f"Clips: {layout.context}+{layout.horizon} frames at stride {options.stride}, "
        f"shape {layout.height}x{layout.width}x{layout.channels}{conditioning}",
        *text.aligned(rows),
    ]


def _vectors(source: Source) -> list[str]:
    """The range of each action or conditioning value, over some evenly spread sequences."""
    dataset, rows = source.dataset, source.stated[:: -(-len(source.stated) // _MEASURED)]
    read = (dataset.parts[row["part"]].read(int(row["sequence"]), np.arange(1)).vectors for row in rows)
    found = [vectors for vectors in read if vectors is not None]
    if not found or len({vectors.shape[1:] for vectors in found}) > 1:
        return []
    values = np.concatenate(found)
    names = dataset.vector_labels or [str(number) for number in range(values.shape[1])]
    ranges = [f"  {n}: {np.nanmin(v):.4g} to {np.nanmax(v):.4g}" for n, v in zip(names, values.T, strict=True)]
    title = f"{'Actions' if dataset.actions else 'Conditioning'} ({len(names)}), in {len(found)} sequences:"
    return [title, *ranges[:_LISTED], *(["  ..."] if len(ranges) > _LISTED else [])]


def _sample(source: Source) -> Iterator[tuple[str, np.ndarray, np.ndarray | None, Appearance]]:
    """The name, frames, maps and appearance of clips spread over the data or, if none fits, of the longest sequence."""
    if not len(source.windows("all")):
        longest = source.stated[np.argmax(source.stated["stop"] - source.stated["start"])]
        times = np.arange(longest["start"], longest["stop"])[: source.options.length]
        needed = source.options.shortest_sequence
        print(f"Warning: a clip needs {needed} frames, so none fits. Lower --context, --horizon or --stride.")
        excerpt = source.dataset.parts[longest["part"]].read(int(longest["sequence"]), times)
        look = appearance_of(source.dataset.parts[longest["part"]], longest["sequence"], times[-1])
        yield source.name(longest["part"], longest["sequence"]), framing.to_float(excerpt.frames), excerpt.maps, look
        return
    clips = select(source, "all", _MEASURED)
    for number in clips.numbers:
        clip = source.clips(clips.windows, [number])
        frames = clip.frames if clip.mask is None else np.where(clip.mask > 0, clip.frames, np.nan)
        frames, maps = restored(frames, source.dataset.grid), None if clip.maps is None else clip.maps[0]
        yield source.label(clips.windows, number), frames[0], maps, appearance(clips, number)


def _contact_sheet(shown: dict[str, np.ndarray], looks: dict[str, Appearance], source: Source, path: Path) -> None:
    names = list(shown)[:_SHOWN]
    context = min(source.layout.context, len(shown[names[0]]))
    caption = f"{source.options.dataset}: {Path(source.options.data or '').name}".removesuffix(": ")
    if source.layout.kind == "series":
        none = np.empty((0, source.layout.horizon, source.layout.channels))
        series = [Series(n, shown[n][:context, 0, 0], {"data": none}, shown[n][context:, 0, 0]) for n in names[:4]]
        image = plot_series(series, caption=caption, labels=source.dataset.labels)
    else:
        kind = source.layout.kind if source.layout.traits.on_grid else "picture"
        labels, units = source.dataset.labels, source.dataset.grid.get("units", ())
        palettes, left_out = variables_of(kind, list(shown.values()), looks.values(), labels=labels, units=units)
        clips = [Shown(name, shown[name][:context], {"truth": shown[name][context:]}, looks[name]) for name in names]
        image = sheets.sheet(strips_of(clips, palettes), context=context, caption=caption, note=left_out)
    sheets.save_image(image, path)


def _first_sequence(source: Source) -> Iterator[np.ndarray]:
    """As decoded: at its own size unless one is given, and NaN where missing."""
    options, layout, part = source.options, source.layout, source.dataset.parts[0]
    times = np.arange(part.lengths[0])
    pieces = np.split(times, times[_FRAMES_AT_ONCE::_FRAMES_AT_ONCE])
    fit = "crop" if options.fit == "crop" else "resize"
    for frames in part.original() if part.original else (part.read(0, piece).frames for piece in pieces):
        if options.height or options.width:
            frames = framing.fit(frames, framing.clip_size(dataclasses.replace(options, fit=fit), source.native), fit)
        frames = framing.to_float(
            framing.with_channels(frames, layout.channels, name=part.name, picture=layout.bounded)
        )
        frames = layout.traits.for_user(frames)
        yield restored(np.where(np.isfinite(frames), frames, np.float32("nan")), source.dataset.grid)
