# Zaidan et al. (2020), Sensors.
split: {folds: 3}
features: {season: false, hour: false, scaling: range}
selection: {kind: subsets}
methods: [ffnn, tdnn]
search: {cases: [random], evaluations: 10}
analysis: {diagnostics: true, fill_gaps: true}
