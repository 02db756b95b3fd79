description: CMAQ's PM2.5 corrected at monitors around Atlanta, most of which sample every third day.
recipe: bias-correction
catalog: ../catalogs/atlanta-cmaq.yaml
output: ../results/atlanta-bias-correction
model: cmaq
observations: monitors
group: Atlanta region
predictors: [ctm, tmp, wind]
targets:
  pm25: {units: ug m-3, raw: ctm}
split: {test_from: 2005-01-01}
