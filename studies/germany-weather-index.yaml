description: A weather index for PM10 at rural German stations, from 9 × 9 cells of three fields of a 2.5° reanalysis.
recipe: weather-index
catalog: ../catalogs/germany-pm10.yaml
output: ../results/germany-weather-index
stations: stations
model: reanalysis
observations: pm10
timezone: UTC+1
targets:
  pm10: {units: ug m-3}
derived: {sp: msl, t850: t, z500: z}  # sea-level pressure stands in for surface pressure
predictors: [sp, t850, z500]
split:
  train_from: 2005-01-01
  test_from: 2008-01-01
  test_until: 2009-12-31
  min_train_days: 900
  min_test_days: 600
  folds: 4
uncertainty: {refits: 0}  # they serve scenarios, and there are none
methods:  # the recipe's, and XGBoost with the network's own framing
  deepwia:
  deepwia_no_log:
  deepwia_no_background:
  xgboost_index: {like: xgboost, framing: index}
  random_forest_1:
  random_forest_3:
  xgboost_1:
  xgboost_3:
  mlp_1:
  mlp_3:
