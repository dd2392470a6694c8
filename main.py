"""Foreframe's command line: `python main.py [JOB] --flags`. `--help` lists the jobs."""

import dataclasses
import errno
import gc
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from absl import flags

from foreframe.cli.commands import COMMANDS
from foreframe.cli.usage import usage
from foreframe.config.request import Request, declared_groups
from foreframe.config.settings import GROUPS
from foreframe.utils.errors import UserError
from foreframe.utils.options import Options, kind_of

_HELP = {"-h", "--help", "--helpfull", "--helpshort"}
_DEFINE: dict[type, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def parse(arguments: Sequence[str]) -> Request:
    """The job and flags of a command line."""
    words, given = _parse(arguments, GROUPS, known_only=True)
    if ":" in given.get("model", "") + given.get("objective", "") and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())  # A user's own module is found in the current folder, as by `python -m`.
    # Only TensorFlow exports, whichever backend trained the run.
    fixed = {"backend": "tensorflow"} if words[:1] == ["export"] else {}
    groups: list[type[Options]] = list(GROUPS)
    if any(word.startswith("-") for word in words) and given.keys() & {"model", "objective"}:
        groups += declared_groups(given | fixed)
    words, given = _parse(arguments, groups, known_only=False)
    job, *runs = words or ["train"]
    return Request(job=job, runs=tuple(runs), flags=given | fixed)


def _parse(
    arguments: Sequence[str], groups: Iterable[type[Options]], *, known_only: bool
) -> tuple[list[str], dict[str, Any]]:
    """The words that are not flags of these groups, and the values of the flags that were given."""
    values = flags.FlagValues()
    for field in (field for group in groups for field in dataclasses.fields(group)):
        if field.name not in values:
            _DEFINE[kind_of(field)](field.name, None, field.metadata["help"], flag_values=values)
    try:
        words = values(["foreframe", *arguments], known_only=known_only)[1:]
    except (flags.Error, UnicodeError) as error:
        raise UserError(f"{str(error).rstrip('.')}. --help lists the flags.") from None
    return words, {name: values[name].value for name in values if values[name].present}


def main(arguments: Sequence[str]) -> int:
    """Runs one job and returns its exit status."""
    try:
        request = parse([argument for argument in arguments if argument not in _HELP])
        if _HELP & set(arguments):
            print(usage(request, overview=request.job not in arguments, full="--helpfull" in arguments))
            return 0
        return COMMANDS[request.job](request) or 0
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
        message, status = f"Out of memory. Lower --batch_size, --height, --width, --horizon or --samples. {error}", 1
    except KeyboardInterrupt:
        message, status = "Interrupted.", 130
    print(f"Error: {message}", file=sys.stderr, flush=True)
    return status


def run() -> NoReturn:
    """The `foreframe` command."""
    # A job's log should be current, and a file name that the terminal cannot spell should not end the job.
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    # Imports and traces make millions of lasting objects. At its usual rate, the collector searches them for seconds.
    gc.set_threshold(200_000)
    status = main(sys.argv[1:])
    gc.freeze()  # Or it would search them several times more at exit.
    sys.exit(status)


if __name__ == "__main__":
    run()
