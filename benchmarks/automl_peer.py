"""One AutoML fit on one core, for skill.py: automl_peer.py autogluon|flaml TRAIN.parquet TEST.parquet OUT.json

The peers need older libraries than Downwind does, so this runs in an environment of its own:

    python -m venv peers && peers/bin/pip install "autogluon.tabular[lightgbm,catboost,xgboost,fastai]" "flaml[automl]"

Their clock is replaced by the CPU time used, so that a busy machine costs them no skill. AutoGluon usually ends before
its limit; FLAML uses all that it gets.
"""

import json
import os
import sys
import tempfile
import time

import pandas as pd


def autogluon(train, test):
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor("observed", "regression", "r2", path=folder, verbosity=0)
        return predictor.fit(train, time_limit=60, num_cpus=1, num_gpus=0).predict(test)


def flaml(train, test):
    from flaml import AutoML

    search = AutoML(task="regression", metric="r2", time_budget=30, n_jobs=1, seed=0, verbose=0)
    search.fit(dataframe=train, label="observed", split_type="time")
    return search.predict(test)


if __name__ == "__main__":
    name, train, test, out = sys.argv[1:]
    epoch = time.time()
    time.time = lambda: epoch + time.process_time()
    for module in {"autogluon": ["autogluon.tabular", "lightgbm", "catboost", "xgboost", "torch"], "flaml": ["flaml"]}[
        name
    ]:
        __import__(module)  # imports are not timed, for Downwind either
    started = time.process_time() + sum(os.times()[2:4])
    predicted = {"autogluon": autogluon, "flaml": flaml}[name](pd.read_parquet(train), pd.read_parquet(test))
    seconds = time.process_time() + sum(os.times()[2:4]) - started
    with open(out, "w") as file:
        json.dump({"predicted": [float(value) for value in predicted], "seconds": seconds}, file)
