import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from downwind.learning.index.background import background, on_season, seasonal
from downwind.study.choices import WeatherIndex

RECORD = pd.Series(
    {
        "2019-02-27": 1,
        "2019-02-28": 2,
        "2019-03-01": 4,
        "2019-03-02": 1000,
        "2019-12-30": 3,
        "2019-12-31": 5,
        # 1 January 2020 is a gap.
        "2020-01-02": 7,
        "2020-02-25": 2000,
        "2020-02-26": 8,
        "2020-02-28": 16,
        "2020-02-29": 32,
        "2020-03-01": 64,
        "2020-12-29": 11,
        "2020-12-30": 13,
        "2020-12-31": 17,
        "2021-01-01": 19,
        "2021-01-02": 23,
        "2021-02-28": 128,
        "2021-03-01": 256,
    },
    dtype=float,
).rename(pd.Timestamp)


def at(date, observed=RECORD, **settings):
    return background(observed, pd.DatetimeIndex([date]), WeatherIndex(**{"window_days": 3} | settings))[0]


@pytest.mark.parametrize(
    ("date", "earlier", "centred"),
    [
        ("2020-02-29", [8, 16, 1, 2, 4], [16, 32, 64, 1, 2, 4]),  # a leap day looks back to 28 February
        ("2021-03-01", [128, 32, 64], [128, 256, 32, 64]),  # and is in the next year's window
        ("2021-01-01", [11, 13, 17, 5, 7], [17, 19, 23, 5, 7]),
        ("2020-12-31", [11, 13, 3, 5], [13, 17, 19, 3, 5]),
    ],
)
def test_both_backgrounds_match_a_hand_calculation(date, earlier, centred):
    assert at(date) == pytest.approx(sum(earlier) / len(earlier))
    assert at(date, background="centred") == pytest.approx(sum(centred) / len(centred))


@pytest.mark.parametrize("window", [31, 61])
def test_the_centred_background_is_the_papers_equation(window):
    days = pd.date_range("2021-01-01", "2022-12-31")
    observed, half = pd.Series(np.random.default_rng(0).gamma(2, 10, len(days)), days), window // 2
    middles = days.get_indexer(["2021-06-10", "2022-06-10"])
    total = sum(observed.iloc[day - half : day + half + 1].sum() for day in middles)
    assert at("2022-06-10", observed, background="centred", window_days=window) == pytest.approx(total / (2 * window))


def test_after_a_long_gap_all_earlier_days_stand_in_and_before_the_first_nothing_does():
    assert at("2019-08-01") == pytest.approx((1 + 2 + 4 + 1000) / 4)
    assert np.isnan(at("2019-02-27"))


@given(st.integers(0, 999), st.sampled_from([3, 31, 61, 181]), st.floats(0, 0.97))
def test_the_default_background_never_sees_the_day_or_a_later_one(day, window, gaps):
    random, days = np.random.default_rng(day), pd.date_range("2019-01-01", periods=1000)
    observed = pd.Series(random.gamma(2, 10, 1000), days)[random.random(1000) >= gaps]
    changed = pd.concat([observed[observed.index < days[day]], pd.Series(1e6, days[day:])])
    before, after = (background(one, days, WeatherIndex(window_days=window)) for one in (observed, changed))
    np.testing.assert_array_equal(before[: day + 1], after[: day + 1])
    assert day == 999 or after[day + 1] > 1000


def test_a_fixed_background_has_only_the_seasons_of_its_base_period():
    base = {"background": "fixed", "base_period": (datetime.date(2019, 1, 1), datetime.date(2019, 12, 31))}
    assert at("2021-02-28", **base) == at("2035-02-28", **base) == pytest.approx((1 + 2 + 4) / 3)


def test_the_seasonal_background_wraps_at_new_year():
    table = seasonal(np.array([10.0, 20, 60]), np.array([364, 1, 180]) / 365, 3)
    assert on_season(table, np.array([0, 180, 90]) / 365).tolist() == [15, 60, 30]
