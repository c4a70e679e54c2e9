"""Search settings with Optuna: python optuna_search.py PRESET CAPTIONS VIDEOS OUT TRIALS"""

import json
import sys
from pathlib import Path

import optuna

import reelcap

preset, captions, videos, out, trials = sys.argv[1:]


def validation_cider(trial: optuna.Trial) -> float:
    """Train one model, and give its best epoch's score. `reelcap.train` never captions or scores the test split."""
    trial.suggest_float("train.learning_rate", 1e-4, 1e-2, log=True)
    trial.suggest_float("train.label_smoothing", 0, 0.3)
    overrides = ["train.keep_epoch=best", *(f"{key}={value}" for key, value in trial.params.items())]
    run = reelcap.train(preset, captions, videos, Path(out, f"trial-{trial.number}"), overrides)
    return max(epoch["val_cider"] for epoch in json.loads((run / "history.json").read_bytes())["epochs"])


# With a seed, a repeat of the script proposes the same trials, and so resumes from the cache.
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(validation_cider, n_trials=int(trials), catch=reelcap.InputError)  # such as a training that diverged
print(f"Validation CIDEr {study.best_value:.1f}: {out}/trial-{study.best_trial.number}/config.toml")
