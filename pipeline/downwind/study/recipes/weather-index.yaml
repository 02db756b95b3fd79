# Feng et al. (2023), Atmospheric Chemistry and Physics; see docs/weather-index.md.
weather_index: {}
split: {folds: 10}
uncertainty: {refits: 4}
methods:
  deepwia:
  # The paper's comparisons. `methods: [deepwia]` leaves them out.
  deepwia_no_log: {like: deepwia, framing: background-ratio}
  deepwia_no_background: {like: deepwia, framing: direct}
  random_forest_1: {like: random_forest, framing: direct, days: 1}
  random_forest_3: {like: random_forest, framing: direct, days: 3}
  xgboost_1: {like: xgboost, framing: direct, days: 1}
  xgboost_3: {like: xgboost, framing: direct, days: 3}
  mlp_1: {like: mlp, framing: direct, days: 1}
  mlp_3: {like: mlp, framing: direct, days: 3}
