"""A rain nowcast from KNMI radar frames, beside persistence and optical flow.

    python -m benchmarks.nowcast RADAR_FOLDER

It trains in a folder of trained/nowcast, prints the test scores, and draws a test clip there in nowcast.png.
"""

import subprocess
import sys

import numpy as np

import main
from benchmarks.timing import MAIN, code_folder
from foreframe.evaluation.baselines import baselines
from foreframe.reports import gallery, sheets
from foreframe.runs.cases import Case, cases
from foreframe.runs.trained import Trained

_RUN = f"--run={code_folder('nowcast')}"


def draw(run: Trained) -> None:
    """Saves the first test clip's forecasts, cut to the radars' reach."""
    case = next(cases(run.clips(), run.forecaster, samples=1, seed=run.seed))
    simple = baselines(case.context, len(case.truth), kind="field", fill=0)
    futures = {"truth": case.truth, "model": case.samples[0]}
    futures |= {"persistence": simple["last_frame"], "optical flow": simple["optical_flow"]}
    # Most of a frame lies beyond the radars' reach.
    rows, columns = np.nonzero(np.isfinite(case.truth[0, ..., 0]))
    reach = np.s_[..., rows.min() : rows.max() + 1, columns.min() : columns.max() + 1, :]
    case = Case(case.name, case.context[reach][-1:], case.truth[reach], case.samples[reach])
    palette = gallery.palette_of([case], "field")
    strip = gallery.strip(case, {label: frames[reach] for label, frames in futures.items()}, palette)
    sheet = sheets.sheet([strip], context=1, caption="Rain in mm; the last context frame is shown", palette=palette)
    sheets.save_image(sheet, run.folder / "nowcast.png")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    subprocess.run([*MAIN, _RUN, f"--data={sys.argv[1]}", "--model=warp", "--save_every=500"], check=True)
    subprocess.run([*MAIN, "evaluate", _RUN, "--samples=1", "--thresholds=0.05,0.2"], check=True)
    draw(Trained(main.parse(["evaluate", _RUN])))
