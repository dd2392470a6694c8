"""Sets --preset=nowcast against pysteps' STEPS ensemble.

    pip install pysteps
    python -m benchmarks.quality.nowcast SAMPLES skill    # each of SAMPLES/rain_events, after training on the others
    python -m benchmarks.quality.nowcast SAMPLES speed    # 20 members of the 700x700 maps in SAMPLES/odim

The runs, the forecasts and a map of each event are kept in trained/nowcast.
"""

import json
import resource
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import xarray

import foreframe
from benchmarks.quality.runs import code_folder
from benchmarks.targets import against, finish
from examples import steps_hindcast
from foreframe.evaluation.diagnostics import power_spectrum
from foreframe.evaluation.metrics import fair_crps

_MEMBERS, _EVERY, _HORIZON = 8, 4, 12
_WAVES = ((1, 6), (6, 24), (24, 96))  # Across a map of 384 km: from 64 km up, 16 to 64 km, and 4 to 16 km.


def _trained_without(event: Path) -> foreframe.Run:
    folder = code_folder("nowcast") / event.stem
    for file in event.parent.glob("*.nc"):
        link = folder / "data" / ("test" if file == event else "train") / file.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(file.resolve())
    return foreframe.train(folder / "data", preset="nowcast", run=folder / "run")


def _left_out(event: Path) -> float:
    """Prints the figures of one event, and returns our CRPS over that of STEPS, as `compare` gives them."""
    run, rain = _trained_without(event), xarray.load_dataset(event).rain
    ours, theirs, table, picture = (
        run.folder.with_name(name) for name in ("ours.nc", "steps.nc", "table.json", "map.png")
    )
    first, last = np.datetime_as_string(rain.time.values[[3, -1 - _HORIZON]], "m")
    given = {"run": run.folder, "input": event, "samples": _MEMBERS}
    foreframe.write_predictions(**given, start=f"{first}..{last}", every=_EVERY, output=ours)
    foreframe.write_predictions(**given, start=last, output=picture)
    steps_hindcast.hindcast(str(event), str(ours), str(theirs))
    foreframe.compare(ours, theirs, truth=event, output=table)
    rows = {row["name"]: row["scores"] for row in json.loads(table.read_bytes())["rows"]}
    crps, spread = ([rows[path.name][name]["value"] for path in (ours, theirs)] for name in ("crps", "spread_skill"))

    # Over whole maps, what STEPS leaves empty counts as dry.
    members = [xarray.load_dataset(path).rain.fillna(0).transpose("member", ...) for path in (ours, theirs)]
    truth = rain.sel(time=members[0].time).values
    whole = [np.nanmean(fair_crps(one.values, truth)) for one in members]
    sampled, real = (
        np.mean([power_spectrum(one[..., None]) for one in maps.reshape(-1, *truth.shape[-2:])], axis=0)
        for maps in (members[0].values[:, :, -1], np.nan_to_num(truth[:, -1]))
    )
    power = ", ".join(f"{np.mean(sampled[low:high] / real[low:high]):.2f}" for low, high in _WAVES)
    print(
        f"{event.stem}: {len(truth)} forecasts; CRPS over STEPS' on whole maps {whole[0] / whole[1]:.2f}; "
        f"its spread/skill {spread[1]:.2f}; power over the truth's at the last lead {power}"
    )
    against(f"{event.stem}: CRPS over STEPS'", crps[0] / crps[1], at_most=1)
    against(f"{event.stem}: spread/skill", spread[0], at_least=0.7)
    against(f"{event.stem}: spread/skill", spread[0], at_most=1.3)
    return crps[0] / crps[1]


def skill(samples: Path) -> None:
    """Leaves out one event at a time."""
    ratios = [_left_out(event) for event in sorted((samples / "rain_events").glob("*.nc"))]
    against("Mean CRPS over STEPS'", statistics.mean(ratios), at_most=0.92)


def speed(samples: Path) -> None:
    """From maps in memory to members in memory, with the motion's estimate. Ours includes tracing the network."""
    folder = code_folder("nowcast") / "speed"
    if not (folder / "config.json").exists():
        foreframe.train(samples / "rain_events", preset="nowcast", steps=1, run=folder)
        sys.exit("Made a run to time. Repeat the command, so that the memory of training does not count.")
    context = foreframe.read(samples / "odim").dataset.parts[0].read(0, np.arange(4)).frames
    run, began = foreframe.load(folder), time.perf_counter()
    run.predict(context, samples=20, any_range=True)
    ours, gigabytes = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    began = time.perf_counter()
    steps_hindcast.steps(context[..., 0], horizon=_HORIZON, members=20, kilometres=1, minutes=5)
    theirs = time.perf_counter() - began
    print(f"Ours {ours:.1f} s, STEPS {theirs:.1f} s")
    against("Times as fast as STEPS", theirs / ours, at_least=5)
    against("Peak memory, GB", gigabytes, at_most=4)


if __name__ == "__main__":
    if sys.argv[2:] not in (["skill"], ["speed"]):
        sys.exit(__doc__)
    (skill if sys.argv[2] == "skill" else speed)(Path(sys.argv[1]))
    finish()
