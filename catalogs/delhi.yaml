# Modified Copernicus Atmosphere Monitoring Service information (2021), and India's Central Pollution Control Board
# (through Kaggle's "Air Quality Data in India"). DOWNWIND_DATA names the folder that holds cams-n100/ and delhi-cpcb/.
sources:
  cams:
    description: One CAMS point, which serves every station
    driver: csv
    args:
      urlpath: "{{ env(DOWNWIND_DATA) or '$DOWNWIND_DATA' }}/cams-n100/*/DEL.csv"
    metadata:
      serves: {DEL: all}
  cpcb:
    driver: csv
    args:
      urlpath: "{{ env(DOWNWIND_DATA) or '$DOWNWIND_DATA' }}/delhi-cpcb/station_day.csv"
  stations:
    driver: csv
    args:
      urlpath: "{{ env(DOWNWIND_DATA) or '$DOWNWIND_DATA' }}/delhi-cpcb/stations.csv"
