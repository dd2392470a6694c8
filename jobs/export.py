"""The export job."""

import shutil
import tempfile
from pathlib import Path

from jobs.settings import Request
from jobs.trained import Trained
from utils.errors import UserError


def export(request: Request) -> None:
    run = Trained(request)
    output = Path(request.use.output).expanduser().absolute() if request.use.output else run.folder / "export"
    ours = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
    if output.is_file() or (output.is_dir() and not {path.name for path in output.iterdir()} <= ours):
        raise UserError(f"{output} exists and is not an earlier export. Give another --output.")
    layout, forecaster = run.config.layout, run.forecaster
    from models.serving import save

    size = request.flags.get("height", layout.height), request.flags.get("width", layout.width)
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".") as scratch:
        fresh = Path(scratch, "export").absolute()
        inputs = save(
            forecaster, fresh, size=size, actions=run.config.actions, crop=run.config.settings.data.fit == "crop"
        )
        if output.exists():
            shutil.move(output, Path(scratch, "old"))
        fresh.rename(output)
    print(f"Wrote {output} from step {run.checkpoint.step}.")
    for signature, names in inputs.items():
        print(f"  {signature}({', '.join(names)}) -> frames [N,samples,horizon,{size[0]},{size[1]},{layout.channels}]")
