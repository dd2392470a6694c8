"""The plan job."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.config.keywords import as_request
from foreframe.inference.opening import open_run
from foreframe.inference.plans import Found, Plans
from foreframe.reports import predictions
from foreframe.runs.side_files import replacing_all
from foreframe.utils.errors import UserError
from foreframe.utils.files import replacing


class WrittenPlans(NamedTuple):
    """What `write_plans` wrote."""

    output: Path
    picture: Path
    actions: np.ndarray  # [N,horizon,A]


def write_plans(**flags: Any) -> WrittenPlans:
    """Writes the actions that lead `run` from `input` to `goal`, and beside them a picture of the expected future."""
    request = as_request("plan", flags)
    use = request.use
    if not (use.output and (use.input or "input" in request.arrays)):
        raise UserError("plan needs --input, the frames up to now, and --output, an .npy file for the actions.")
    if (output := Path(use.output)).suffix.lower() != ".npy":
        raise UserError(f"--output must end in .npy, got {output}.")
    run = open_run(request)
    plans, actions, shown = Plans(run, request), [], list[Found]()
    for note in plans.notes:
        print(note)
    for found in plans:
        print(f"{found.expected.context.name}: expected distance from the goal {found.cost:.4g}")
        actions.append(found.actions)
        if len(shown) < predictions.SHOWN:
            shown.append(found)
    with replacing_all(output, request.input_paths(run.config.settings.data)) as fresh:
        with replacing(fresh) as partial, partial.open("wb") as file:
            np.save(file, np.stack(actions))
        predictions.write_plans(shown, fresh.with_suffix(".png"), run)
    return WrittenPlans(output, output.with_suffix(".png"), np.stack(actions))
