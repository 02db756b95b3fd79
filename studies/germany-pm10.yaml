description: Daily PM10 at rural German stations from three fields of a 2.5° reanalysis, which has no aerosol.
catalog: ../catalogs/germany-pm10.yaml
output: ../results/germany-pm10
stations: stations
model: reanalysis
observations: pm10
timezone: UTC+1
targets:
  pm10: {units: ug m-3}
split:
  train_from: 2005-01-01
  test_from: 2008-01-01
  test_until: 2009-12-31
  min_train_days: 900
  min_test_days: 600
