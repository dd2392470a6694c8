"""`python -m foreframe` is the command line."""

import importlib

importlib.import_module("foreframe.main").run()
