"""The `foreframe` command. The wheel installs this file as `_foreframe/__init__.py`."""

import runpy
import sys
from pathlib import Path


def launch() -> None:
    """Runs main.py with its own folder first on the path, as `python main.py` would."""
    here = Path(__file__).resolve().parent
    # An editable install holds no copy of the code; it puts the checkout on the path instead.
    root = here if (here / "main.py").exists() else _checkout()
    sys.path.insert(0, str(root))
    runpy.run_path(str(root / "main.py"), run_name="__main__")


def _checkout() -> Path:
    return next(Path(entry) for entry in sys.path if (Path(entry) / "utils" / "launcher.py").exists())
