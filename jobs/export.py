"""The export job."""

import shutil
import tempfile
from pathlib import Path

from foreframe.runs.folder import FORMAT_VERSION
from foreframe.runs.settings import Request
from foreframe.runs.trained import Trained
from foreframe.utils.errors import UserError
from foreframe.utils.files import write_json

_MARK = "foreframe.json"
_OURS = {_MARK, "saved_model.pb", "fingerprint.pb", "variables", "assets"}


def export(request: Request) -> None:
    run = Trained(request)
    output = Path(request.use.output).absolute() if request.use.output else run.folder / "export"
    found = {path.name for path in output.iterdir()} if output.is_dir() else set()
    if output.is_file() or (found and not {_MARK} <= found <= _OURS):
        raise UserError(f"{output} exists and is not an earlier export. Give another --output.")
    layout, forecaster = run.config.layout, run.forecaster
    from foreframe.models.backends.tensorflow.serving import save

    size = request.flags.get("height", layout.height), request.flags.get("width", layout.width)
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".") as scratch:
        fresh = Path(scratch, "export").absolute()
        data = run.config.settings.data
        inputs = save(
            forecaster, fresh, size=size, actions=run.config.actions, crop=data.fit == "crop", stride=data.stride
        )
        write_json(fresh / _MARK, {"format_version": FORMAT_VERSION, "step": run.checkpoint.step})
        if output.exists():
            shutil.move(output, Path(scratch, "old"))
        fresh.rename(output)
    print(f"Wrote {output} from step {run.checkpoint.step}.")
    for signature, names in inputs.items():
        print(f"  {signature}({', '.join(names)}) -> frames [N,samples,horizon,{size[0]},{size[1]},{layout.channels}]")
