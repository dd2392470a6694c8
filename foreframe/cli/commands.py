"""What each job calls in the Python API, and prints of its result."""

from collections.abc import Callable

import foreframe
from foreframe.config.request import Request


def _train(request: Request) -> int:
    from foreframe.cli.train import train  # No other job needs to import the trainer.

    return train(request)


def _evaluate(request: Request) -> None:
    _print_scores(foreframe.write_evaluation(**request.flags))


def _score(request: Request) -> None:
    _print_scores(foreframe.write_scores(**request.flags))


def _print_scores(result: "foreframe.WrittenScores") -> None:
    from foreframe.reports import text

    print(*text.full_report(result.scores), sep="\n")
    if result.paths:
        print(f"Wrote {' and '.join(map(str, result.paths))}")


def _predict(request: Request) -> None:
    paths, count, found = foreframe.write_predictions(**request.flags)
    written = f"{paths[0]} to {paths[-1]}" if len(paths) > 1 else paths[0]
    drawn = f"the mean of {found.samples} samples" if found.mean else f"{found.samples} samples"
    print(f"Wrote {written}: {count} of {found.count} sequences, {drawn} of {found.horizon} frames each.")


def _plan(request: Request) -> None:
    output, picture, actions = foreframe.write_plans(**request.flags)
    print(f"Wrote {output}: {len(actions)} plans of {actions.shape[1]} actions each. {picture} shows what is expected.")


def _inspect(request: Request) -> None:
    foreframe.inspect(**request.flags)


def _compare(request: Request) -> None:
    foreframe.compare(*request.runs, **request.flags)


def _export(request: Request) -> None:
    folder, signatures, frame, step = foreframe.export(**request.flags)
    print(f"Wrote {folder} from step {step}.")
    for signature, names in signatures.items():
        leading = "N,horizon" if signature == "onnx" else "N,samples,horizon"
        print(f"  {signature}({', '.join(names)}) -> frames [{leading},{','.join(map(str, frame))}]")


# Each returns its exit status, or None for success.
COMMANDS: dict[str, Callable[[Request], int | None]] = {
    "train": _train,
    "evaluate": _evaluate,
    "predict": _predict,
    "plan": _plan,
    "score": _score,
    "inspect": _inspect,
    "compare": _compare,
    "export": _export,
}
