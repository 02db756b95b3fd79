description: >-
  A test of the workflow, not a result to cite: CAMS and the stations overlap for only 455 days, so most models never saw
  the season that they are tested on.
recipe: bias-correction
catalog: ../catalogs/delhi.yaml
output: ../results/delhi-bias-correction
stations: stations
model: cams
observations: cpcb
group: Delhi
wind: [u, v]
# The files hold mixing ratios, and neither PM2.5 nor pressure. PM2.5 is therefore the fine share of each tracer
# (sea salt as dry mass), times an ASSUMED air density of 1.15 kg m-3 (985 hPa and 25 °C).
derived:
  fine_without_dust: (aermr01 + 0.5 * aermr02) / 4.3 + 0.7 * (aermr07 + aermr08 + aermr11) + aermr09 + aermr10
predictors: [aermr01, aermr02, aermr04, aermr05, aermr06, aermr07, aermr08, aermr09, aermr10, aermr11, t2m, d2m, blh, co, no2, so2, nh3]
targets:
  PM2.5:
    units: ug m-3
    raw: (fine_without_dust + aermr04 + aermr05) * quantity(1.15, "kg m-3")
    base: fine_without_dust * quantity(1.15, "kg m-3")
# The paper's limit of 180 training days leaves one station.
split: {test_from: 2018-01-01, min_train_days: 60}
