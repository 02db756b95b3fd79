"""Answers worked out by hand, or by another library."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn import metrics as reference

import made_up
from downwind.analysis import metrics
from downwind.analysis.groups import group_scores, group_series
from downwind.learning import baselines, selection, splits
from downwind.learning.features import Feature, build
from downwind.learning.framing import Frame
from downwind.learning.timeline import NO_WEEKDAY, Clock, Timeline, positions
from downwind.study.schema import Split


def test_each_metric_by_hand():
    scores = metrics.scores(np.array([2.0, 4, 0, 10]), np.array([3.0, 2, 1, 12]))
    assert scores == pytest.approx(
        {
            "r2": 1 - 10 / 56,
            "rmse": 2.5**0.5,
            "mae": 1.5,
            "r": 62 / (56 * 77) ** 0.5,
            "smae": 0.375,
            "mre": 0.4,
            "bias": 0.5,
        }
    )


def test_r2_is_negative_for_estimates_worse_than_the_mean():
    observed, estimated = np.array([1.0, 2, 4]), np.array([9.0, 8, 7])
    assert metrics.r2(observed, estimated) == pytest.approx(reference.r2_score(observed, estimated))
    assert metrics.r2(observed, estimated) < 0


def test_crps_of_a_uniform_distribution():
    quantiles = np.tile(metrics.CRPS_LEVELS, (3, 1))
    assert metrics.crps(np.array([0.5, 0, 2]), quantiles) == pytest.approx([1 / 12, 1 / 3, 4 / 3], abs=1e-3)


def correlations(size, pairs):
    between = np.eye(size)
    for (first, second), value in pairs.items():
        between[first, second] = between[second, first] = value
    return between


@pytest.mark.parametrize(
    ("pairs", "kept"),
    [
        pytest.param({(0, 3): 0.99, (1, 2): 0.81, (1, 3): 0.81, (1, 4): 0.81}, [2, 3, 4], id="most pairs first"),
        pytest.param({(0, 1): 0.85, (1, 2): 0.85, (2, 3): 0.95}, [1, 3, 4], id="then the larger sum"),
        pytest.param({(1, 3): 0.9}, [0, 2, 3, 4], id="then the earlier column"),
        pytest.param({(1, 3): 0.8}, [0, 1, 2, 3, 4], id="a pair at the threshold stays"),
    ],
)
def test_redundancy_tie_rules(pairs, kept):
    assert selection.by_thresholds(correlations(5, pairs), np.ones(5), 0.8, 0).tolist() == kept


def test_relevance_is_applied_after_redundancy():
    between, relevance = correlations(3, {(0, 1): 0.9}), np.array([0.9, 0.1, 0.3])
    assert selection.by_thresholds(between, relevance, 0.8, 0.2).tolist() == [2]


def test_selection_is_by_absolute_rank_correlation():
    x = np.linspace(0.1, 5, 50)
    between, relevance = selection.rank_correlations(np.column_stack([x, -np.exp(3 * x), np.ones(50)]), x**4)
    assert between[0] == pytest.approx([1, 1, 0])
    assert relevance == pytest.approx([1, 1, 0])


def test_importance_pruning_drops_the_weak_and_the_lesser_twin():
    between = correlations(4, {(0, 1): 0.95, (1, 2): 0.85})
    assert selection.by_importance(between, np.array([0.3, 0.5, 0.19, 0.01]), 0.1, 0.9).tolist() == [1, 2]


def test_subsets_rank_by_r2_then_errors_and_prefer_fewer_inputs_near_a_tie():
    assert len(set(selection.subsets("abcde"))) == 31
    scores = [(0.8, 2, 3), (0.798, 2, 3), (0.7, 2, 4), (0.7, 2, 3), (0.7, 1, 9)]
    assert selection.rank(scores, [3, 2, 1, 1, 1], 0.005) == [1, 0, 4, 3, 2]


def test_delays_follow_the_clock_across_a_gap():
    time = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-05", "2020-01-06"])
    features = [Feature("x", "lag", 1), Feature("x", "lag", 3), Feature("x", "mean", 2)]
    matrix = build(
        features, {"x": np.array([1.0, 2, 5, 6])}, {}, Timeline.of(time, "daily", None), positions(time, "daily")
    )
    np.testing.assert_array_equal(matrix.T, [[np.nan, 1, np.nan, 5], [np.nan, np.nan, 2, np.nan], [1, 1.5, 5, 5.5]])


def test_season_follows_the_calendars_own_year():
    time = xr.date_range("2400-01-01", periods=360, calendar="360_day", use_cftime=True)
    timeline = Timeline.of(time, "daily", None)
    matrix = build([Feature("time_ws"), Feature("time_sa")], {}, {}, timeline, positions(time, "daily"))
    np.testing.assert_allclose(matrix[[0, 90, 180]], [[1, 0], [0, 1], [-1, 0]], atol=1e-12)
    assert set(timeline.weekday) == {NO_WEEKDAY}


def test_hours_and_weekdays_are_local():
    timeline = Timeline.of(pd.to_datetime(["2021-01-03 20:00"]), "hourly", "UTC+8")
    assert (timeline.hour[0], timeline.weekday[0], timeline.date[0]) == (4, 0, 20210104)


def test_stations_that_share_a_clock_keep_their_own_hours():
    clock = Clock(pd.to_datetime(["2021-01-03 20:00"]), "hourly")
    assert [clock.timeline(zone).hour[0] for zone in ("UTC+8", None, "America/New_York", "UTC+8")] == [4, 20, 15, 4]


def test_a_noleap_run_is_paired_by_date():
    inputs = made_up.series(time=xr.date_range("2016-02-27", periods=4, calendar="noleap", use_cftime=True))
    observed = pd.Series([27.0, 28, 29, 1, 2], pd.date_range("2016-02-27", periods=5))
    assert made_up.paired(inputs, observed).observed.tolist() == [27, 28, 1, 2]


@pytest.mark.parametrize("kind", ["direct", "bias", "log", "ratio"])
def test_each_framing_goes_there_and_back_and_keeps_zeros(kind):
    observed, base = np.array([-0.5, 0, 3, 40]), np.array([0, 2.0, 5, 10])
    frame = Frame.fit(kind, observed)
    assert frame.back(frame.forward(observed, base), base) == pytest.approx([0, 0, 3, 40])


def test_the_bias_framing_learns_observed_minus_model():
    assert Frame.fit("bias", np.ones(2)).forward(np.array([10.0, 3]), np.array([4.0, 5])).tolist() == [6, -2]


def test_blocks_are_held_out_in_turn_with_a_gap():
    folds = splits.folds(Split(folds=4, gap_days=3), np.arange(100.0))
    assert np.concatenate([fold.held_out for fold in folds]).tolist() == list(range(100))
    assert folds[1].train.tolist() == [*range(22), *range(53, 100)]


def test_halves_train_on_the_first_and_validate_on_the_second():
    (fold,) = splits.folds(Split(validation="halves"), np.arange(6.0))
    assert (fold.train.tolist(), fold.held_out.tolist()) == ([0, 1, 2], [3, 4, 5])


@pytest.mark.parametrize(
    ("split", "last", "test_from"),
    [
        ({}, "2018-12-31", "2018-01-01"),
        ({}, "2016-03-30", "2016-03-01"),
        ({"test": "last-third"}, "2019-12-31", "2018-09-01"),
        ({"test_from": "2017-01-01", "stations": {"A": {"test_from": "2017-06-01"}}}, "2018-12-31", "2017-06-01"),
        ({"test_from": "2017-01-01", "stations": {"B": {"test_from": "2017-06-01"}}}, "2018-12-31", "2017-01-01"),
    ],
)
def test_where_the_test_period_begins(split, last, test_from):
    period = splits.period(Split.model_validate(split), "A", pd.date_range("2016-01-01", last))
    assert period.test_from == datetime.date.fromisoformat(test_from)


def test_baselines_recover_what_they_model():
    inputs = made_up.series()
    raw = inputs["raw"].to_series().droplevel("station")
    scaled = made_up.paired(inputs, 3 * raw)
    for baseline in (baselines.linear_scaling, baselines.quantile_mapping):
        assert baseline(scaled, scaled.train, scaled.test) == pytest.approx(scaled.observed[scaled.test])
    seasonal = made_up.paired(inputs, 10 + 5 * np.cos(2 * np.pi * raw.index.to_series().dt.day_of_year / 365))
    assert baselines.climatology(seasonal, seasonal.train, seasonal.test) == pytest.approx(
        seasonal.observed[seasonal.test], abs=0.5
    )


def test_a_city_is_compared_on_the_same_stations_each_day():
    tests = pd.DataFrame(
        {
            "time": pd.to_datetime(["2020-01-10", "2020-01-10", "2020-07-10"]),
            "observed": [100.0, 200, 50],
            "predicted": [110.0, 130, 60],
        }
    ).assign(group="city", target="pm", raw=np.nan, climatology=np.nan)
    series = group_series(tests)
    assert series[["observed", "predicted", "stations"]].to_numpy().tolist() == [[150, 120, 2], [50, 60, 1]]
    (scores,) = group_scores(series).to_dict("records")
    assert (scores["mae"], scores["seasonal_ratio"], scores["observed_seasonal_ratio"]) == (20, 2, 3)
