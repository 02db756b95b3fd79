# US EPA's CMAQ model and AQS monitors, through the R package ensembleDownscaleR.
# DOWNWIND_DATA names the folder that holds atlanta-cmaq/.
sources:
  cmaq:
    description: Modelled PM2.5 and weather at each monitor, on the days that it sampled
    driver: csv
    args:
      urlpath: &matched "{{ env(DOWNWIND_DATA) or '$DOWNWIND_DATA' }}/atlanta-cmaq/cmaq_aqs_matched.csv"
    metadata:
      variables: [ctm, tmp, wind]
      units: {ctm: ug m-3, tmp: K, wind: m s-1}
  monitors:
    driver: csv
    args:
      urlpath: *matched
