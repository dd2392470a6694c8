"""Foreframe trains video-prediction models.

  python main.py [train|evaluate|predict|inspect|compare|export] --flags

  train      Train, or resume (the default job). Alone, it trains on moving digits in a few minutes.
  evaluate   Score --run on a split, beside forecasts that need no training.
  predict    Continue --input with --run, and write --output.
  inspect    Say what --data holds, and save a contact sheet.
  compare    Put runs side by side in one page: compare RUN RUN...
  export     Write --run as a SavedModel.

A --preset gives defaults; --flagfile=FILE and flags override them. Write --flag=false to turn one off.
"""

import dataclasses
import errno
import os
import pkgutil
import sys
import textwrap
import typing
from collections.abc import Sequence
from typing import Any

from absl import flags

from foreframe.jobs import JOBS
from foreframe.runs.settings import GROUPS, Request
from foreframe.utils.errors import UserError

_DEFINE: dict[type, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def parse(arguments: Sequence[str]) -> Request:
    values = flags.FlagValues()
    for field in (field for group in GROUPS for field in dataclasses.fields(group)):
        kind: Any = (typing.get_args(field.type) or [field.type])[0]
        _DEFINE[kind](field.name, None, field.metadata["help"], flag_values=values)
    try:
        job, *runs = values(["foreframe", *arguments])[1:] or ["train"]
    except (flags.Error, UnicodeError) as error:
        raise UserError(f"{str(error).rstrip('.')}. --help lists the flags.") from None
    return Request(
        job=job, runs=tuple(runs), flags={name: values[name].value for name in values if values[name].present}
    )


def usage() -> str:
    lines = [__doc__ or ""]
    for group in GROUPS:
        lines.append(f"{group.__doc__}:")
        for field in dataclasses.fields(group):
            choices, text = field.metadata["choices"], field.metadata["help"]
            text += f" One of {', '.join(map(str, choices))}." if choices else ""
            name = f"--{field.name}" + ("" if field.default is None else f"={field.default}")
            lines.append(textwrap.fill(text, 110, initial_indent=f"  {name:28}", subsequent_indent=" " * 30))
        lines.append("")
    return "\n".join(lines)


def main(arguments: Sequence[str]) -> int:
    """Runs one job and returns its exit status."""
    if {"-h", "--help", "--helpfull", "--helpshort"} & set(arguments):
        print(usage())
        return 0
    try:
        request = parse(arguments)
        return pkgutil.resolve_name(JOBS[request.job])(request) or 0
    except UserError as error:
        message, status = str(error), error.status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        message, status = f"{error.filename}: {error.strerror}." if error.filename else f"{error}.", 1
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message += " The disk is full or over a limit. Earlier checkpoints are intact: make room and run again."
    except MemoryError as error:
        message, status = (f"Out of memory. Lower --batch_size, --height, --width, --horizon or --samples. {error}", 1)
    except KeyboardInterrupt:
        message, status = "Interrupted.", 130
    print(f"Error: {message}", file=sys.stderr, flush=True)
    return status


if __name__ == "__main__":
    # A job's log should be current, and a file name that the terminal cannot spell should not end the job.
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main(sys.argv[1:]))
