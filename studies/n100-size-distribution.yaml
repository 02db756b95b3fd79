description: The methods and search cases of Vartiainen et al. (2025) on particles above 100 nm in Helsinki.
recipe: size-distribution
catalog: ../catalogs/cams-n100.yaml
output: ../results/n100-size-distribution
model: cams
observations: n100
only_stations: [HEL]
wind: [u, v]
targets:
  n100: {units: cm-3}
split: {train_from: 2016-01-01, test_from: 2018-01-01, test_until: 2018-12-31}
# 15 evaluations in each of the seven cases. The paper's 300 are budget: 1.
budget: 0.05
