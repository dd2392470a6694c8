"""Foreframe trains video-prediction models on data as it lies on disk.

    run = foreframe.train(data="videos/", run="trained/mine", steps=2000)
    future = foreframe.load("trained/mine").predict(context, horizon=30, samples=4, seed=1)

Names load on first use, so that importing this imports neither Keras nor a backend.
"""

import importlib
from typing import TYPE_CHECKING, Any

from foreframe.data import FORMATS, Format

if TYPE_CHECKING:
    from foreframe.api import Run, evaluate, load, predict, read, train
    from foreframe.control import Controller, Plan
    from foreframe.data.reader import DataReader
    from foreframe.environment import Environment
    from foreframe.evaluation.arrays import score
    from foreframe.jobs.compare import compare
    from foreframe.jobs.evaluate import write_evaluation
    from foreframe.jobs.export import export
    from foreframe.jobs.inspect import inspect
    from foreframe.jobs.plan import write_plans
    from foreframe.jobs.predict import write_predictions
    from foreframe.jobs.score import WrittenScores, write_scores
    from foreframe.models.forecast import Forecast
    from foreframe.models.generators.base import Generator
    from foreframe.models.objectives import Batch, Comparison, Loss, Objective
    from foreframe.models.options import LossOptions, ModelOptions
    from foreframe.stream import Stream
    from foreframe.utils.clip import Clip, Layout, Tensor
    from foreframe.utils.errors import RunError, UserError
    from foreframe.utils.options import option
    from foreframe.utils.schedules import WarmUp, exponential_decay_with_warmup
    from foreframe.utils.smoothing import KernelSmoothing

__all__ = [
    "Batch",
    "Clip",
    "Comparison",
    "Controller",
    "DataReader",
    "Environment",
    "Forecast",
    "Generator",
    "KernelSmoothing",
    "Layout",
    "Loss",
    "LossOptions",
    "ModelOptions",
    "Objective",
    "Plan",
    "Run",
    "RunError",
    "Stream",
    "Tensor",
    "UserError",
    "WarmUp",
    "WrittenScores",
    "compare",
    "evaluate",
    "exponential_decay_with_warmup",
    "export",
    "inspect",
    "load",
    "option",
    "predict",
    "read",
    "score",
    "train",
    "write_evaluation",
    "write_plans",
    "write_predictions",
    "write_scores",
]

# --data=RUN. Its reader needs a generator, so `data` cannot know it.
FORMATS["run"] = Format("as_data", "conditioned action_clip", package="foreframe.inference")

_MODULES = {
    "api": ("Run", "evaluate", "load", "predict", "read", "train"),
    "control": ("Controller", "Plan"),
    "data.reader": ("DataReader",),
    "environment": ("Environment",),
    "evaluation.arrays": ("score",),
    "jobs.compare": ("compare",),
    "jobs.evaluate": ("write_evaluation",),
    "jobs.export": ("export",),
    "jobs.inspect": ("inspect",),
    "jobs.plan": ("write_plans",),
    "jobs.predict": ("write_predictions",),
    "jobs.score": ("WrittenScores", "write_scores"),
    "models.forecast": ("Forecast",),
    "models.generators.base": ("Generator",),
    "models.objectives": ("Batch", "Comparison", "Loss", "Objective"),
    "models.options": ("LossOptions", "ModelOptions"),
    "stream": ("Stream",),
    "utils.clip": ("Clip", "Layout", "Tensor"),
    "utils.errors": ("RunError", "UserError"),
    "utils.options": ("option",),
    "utils.schedules": ("WarmUp", "exponential_decay_with_warmup"),
    "utils.smoothing": ("KernelSmoothing",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"foreframe.{module}"), name)
    raise AttributeError(f"module 'foreframe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
