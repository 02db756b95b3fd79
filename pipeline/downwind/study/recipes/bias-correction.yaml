# Miinalainen et al. (2023), Atmospheric Chemistry and Physics.
split: {test: last-third, min_train_days: 180}
sampling: {point: nearest, box_mean: all, box_sum: emissions, box_size: 5}
features: {season: false}
framing: {kind: bias}
selection: {kind: importance}
methods:
  random_forest: {parameters: {n_estimators: 100, min_samples_leaf: 1}}
analysis: {leave_one_out: true}
