"""Takes the pinned runs of a release further, on whichever backend this process has."""

import json
import tarfile
from pathlib import Path

import numpy as np

import foreframe
from foreframe.config.settings import Settings
from foreframe.data.clips.batches import read_ahead
from foreframe.runs import history
from foreframe.runs.checkpoints import Checkpoints
from foreframe.runs.folder import Config

ARCHIVE = Path(__file__).parent / "fixtures" / "release-cc2cc3e.tar.xz"
MODELS = ["warp", "sprites", "simvp", "patch_lstm", "convlstm_unet", "series_lstm"]


def unpack(folder):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


def forecast(folder, model):
    plan = folder / "plan.npy" if model == "warp" else None
    context = folder / f"{model}-context.npy"
    return foreframe.predict(folder / model, context, horizon=5, samples=2, seed=7, conditioning=plan)


def next_steps(folder, model, *, count=3, **changes):
    """The metrics of the steps after the checkpoint, and each player's gradient in the first."""
    from foreframe.models.learner import Learner

    config = Config.read(folder / model)
    moved = {"data": str(folder / "field.npz")} if config.settings.data.data else {}
    settings = Settings.pick(config.settings.flat() | moved | changes)
    learner = Learner(config.layout, settings.model, settings.loss, settings.optimizer, seed=settings.run.seed)
    checkpoint = Checkpoints(folder / model).newest()
    checkpoint.restore(learner.state)
    size = settings.run.batch_size * settings.loss.batches
    source = history.own_source(folder / model, config, settings.data)
    batches = read_ahead(source, start=checkpoint.step, size=size, seed=1, scaling=config.scaling)

    def means():
        players = {name.split("/")[0] for name in learner.state if "/mean/" in name}
        return {
            player: np.concatenate([np.ravel(v) for n, v in learner.state.items() if n.startswith(f"{player}/mean/")])
            for player in players
        }

    before, metrics = means(), [learner.update(next(batches), checkpoint.step + 1)]
    beta = settings.optimizer.beta_1
    gradients = {player: (mean - beta * before[player]) / (1 - beta) for player, mean in means().items()}
    metrics += [learner.update(next(batches), checkpoint.step + step) for step in range(2, count + 1)]
    return metrics, gradients


def save(folder, model):
    """Leaves this backend's results for another process to compare."""
    metrics, gradients = next_steps(folder, model)
    np.savez(folder / f"{model}-replayed.npz", forecast=forecast(folder, model), **gradients)
    (folder / f"{model}-replayed.json").write_text(json.dumps(metrics))
