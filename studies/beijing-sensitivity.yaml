description: Which measured weather explains PM2.5 in central Beijing? For hours, add --set frequency=hourly.
recipe: sensitivity
catalog: ../catalogs/beijing.yaml
output: ../results/beijing-sensitivity
model: weather
observations: pollutants
only_stations: [Dongsi]
timezone: UTC+8
predictors: [TEMP, PRES, DEWP, WSPM]
wind: wd
targets:
  PM2.5: {units: ug m-3}
split: {test_from: 2016-03-01}
budget: 0.3
