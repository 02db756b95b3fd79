# Zhang et al. (2017), UCI Beijing Multi-Site Air Quality (CC BY 4.0). DOWNWIND_DATA names the folder that holds beijing/.
sources:
  weather:
    description: Hourly weather, measured beside each air quality station
    driver: csv
    args:
      urlpath: &files "{{ env(DOWNWIND_DATA) or '$DOWNWIND_DATA' }}/beijing/PRSA_Data_*.csv"
    metadata:
      variables: [TEMP, PRES, DEWP, RAIN, WSPM, wd]
      units: {TEMP: degC, DEWP: degC, PRES: hPa, RAIN: mm, WSPM: m s-1}
  pollutants:
    driver: csv
    args:
      urlpath: *files
