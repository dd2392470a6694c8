"""A search for the learning rate with Optuna, which ends poor trials early. It needs `pip install optuna`.

python examples/sweep.py [TRIALS [STEPS]]
"""

import sys

import optuna

import foreframe

TRIALS, STEPS = (int(number) for number in (sys.argv[1:] + ["10", "400"][len(sys.argv) - 1 :]))


def objective(trial: optuna.Trial) -> float:
    """The best CRPS on validation clips. The test clips play no part in the choice."""
    scores = []

    def report(line: dict[str, float]) -> None:
        if "validation_crps" in line:
            scores.append(line["validation_crps"])
            trial.report(scores[-1], int(line["step"]))
            if trial.should_prune():
                raise optuna.TrialPruned

    rate = trial.suggest_float("lr", 1e-4, 1e-2, log=True)
    foreframe.train(
        dataset="ar1", run=f"trained/sweep/{trial.number}", lr=rate, steps=STEPS, save_every=STEPS // 2, on_log=report
    )
    return min(scores)


study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=1))
study.optimize(objective, n_trials=TRIALS)
print("Best run:", f"trained/sweep/{study.best_trial.number}")
print(
    "Test CRPS:", foreframe.evaluate(f"trained/sweep/{study.best_trial.number}")["model"]["ensemble"]["crps"]["value"]
)
