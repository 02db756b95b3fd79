"""A synthetic study whose predictors and observations are one table, which a plain script can read as well."""

import numpy as np
import pandas as pd
import yaml
from scipy.signal import lfilter

TEST_FROM = "2018-01-01"


def table_study(folder, stations, predictors, years=3, **settings):
    """Daily values up to 2018: correlated predictors, and a skewed target that they explain in part."""
    random, days = np.random.default_rng(0), pd.date_range(f"{2019 - years}-01-01", "2018-12-31")
    names, tables = [f"x{number}" for number in range(predictors)], []
    for station in range(stations):
        weather = lfilter([0.8], [1, -0.6], random.normal(size=(len(days), 8)), axis=0)
        mixing = np.eye(8)[:, np.arange(predictors) % 8] + 0.15 * random.normal(size=(8, predictors))
        values = weather @ mixing + 0.3 * random.normal(size=(len(days), predictors))
        signal = 0.35 * weather[:, 0] - 0.25 * weather[:, 1] + 0.2 * np.tanh(2 * weather[:, 2])
        target = 20 * np.exp(signal + 0.25 * random.normal(size=len(days)))
        target[:7] = np.nan  # so that every observed day has its lags
        table = pd.DataFrame(values, columns=names).assign(concentration=target)
        tables.append(table.assign(station=f"synthetic-{station}", time=days.date)[["station", "time", *table]])
    folder.mkdir(parents=True)
    pd.concat(tables).to_csv(folder / "table.csv", index=False, float_format="%.5f")
    study = {
        "name": "benchmark",
        "synthetic": True,
        "model": "table.csv",
        "observations": "table.csv",
        "timezone": "UTC",
        "predictors": names,
        "targets": {"concentration": {"units": "ug m-3"}},
        "split": {"test_from": TEST_FROM, "gap_days": 0},
        "uncertainty": {"refits": 0},
        "analysis": {"shap": "none", "diagnostics": False, "fill_gaps": False},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study | settings, sort_keys=False))
    return folder / "study.yaml"
