"""Makes the pretrained weights that ship in the package from a run: python -m foreframe.runs.shipping RUN"""

import argparse
import dataclasses
from pathlib import Path

import numpy as np

from foreframe.config.pretrained import FOLDER, NETWORK
from foreframe.data.splits.history import History
from foreframe.runs.checkpoints import Checkpoints
from foreframe.runs.folder import Config
from foreframe.runs.history import read_history
from foreframe.utils.errors import UserError

_HORIZON = 12  # Of a forecast by default. Training goes further, so that longer ones stay calm.


def ship(run: Path, folder: Path = FOLDER, *, average: bool = False) -> None:
    """Writes a small run folder: the latest generator in float16, its settings without paths, and its history.

    With `average`, the weights are the mean of the run's and of those in `folder`, from which it must descend.
    """
    config, checkpoint = Config.read(run), Checkpoints(run).pick("latest")
    if any(config.settings.flat()[name] != value for name, value in NETWORK.items()):
        raise UserError(f"{run} is not of the network that fine-tuning builds, {NETWORK}.")
    weights = checkpoint.arrays("generator/")
    if average:
        shipped = Checkpoints(folder).pick("best").arrays("generator/")
        weights = {name: (array + shipped[name]) / 2 for name, array in weights.items()}
    weights = {name: array.astype("float16") for name, array in weights.items()}
    settings = config.settings.override(dict.fromkeys(["data", "dataset", "cache_dir", "init_from"]))
    # The weights run on any machine, and half precision is slow where it is emulated.
    settings = settings.override({"precision": "float32"})
    horizon = min(config.layout.horizon, _HORIZON)
    settings, layout = settings.override({"horizon": horizon}), dataclasses.replace(config.layout, horizon=horizon)
    dataclasses.replace(config, settings=settings, layout=layout, flags=[], grid={}, replans=[]).write(folder)
    Checkpoints(folder).save_best(weights, step=checkpoint.step, error=checkpoint.best_error)
    _by_files_alone(read_history(run)).write(folder / "splits.npz")


def _by_files_alone(history: History) -> History:
    """It still recognises copies of the files. The signatures of their frames would be larger than the weights."""
    thinned = []
    for one in history.data_sets():
        frames, values = np.zeros(0, "int64"), one.signatures.values[:0]
        thinned.append(one._replace(signatures=dataclasses.replace(one.signatures, frames=frames, values=values)))
    return History(None, tuple(thinned), history.complete)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--average", action="store_true", help="with the shipped weights, from which the run descends")
    arguments = parser.parse_args()
    ship(arguments.run, average=arguments.average)
