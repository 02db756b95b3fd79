# Vartiainen et al. (2025), Atmospheric Measurement Techniques.
least_coverage: 0.3333
split: {test: last-year, validation: halves}
sampling: {point: nearest, altitude: true}
selection: {kind: thresholds}
methods:
  random_forest:
  xgboost:
  nn1:
  nn2:
  svr:
  gaussian_process: {parameters: {restarts: 9}}
  tweedie:
search:
  cases: [random, ucb-1, ucb-2.5, ucb-10, pure-ucb, random-no-selection, ucb-no-selection]
  evaluations: 300
  random_starts: 30
  seeds: 50
analysis: {shap: all}
