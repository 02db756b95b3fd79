# ECMWF reanalysis (through the R package synoptReg) and EEA AirBase PM10 (through the R package spacetime).
# DOWNWIND_DATA names the folder that holds germany-pm10/.
sources:
  reanalysis:
    description: Sea-level pressure, 850 hPa temperature and 500 hPa geopotential at noon, on a 2.5° grid
    driver: netcdf
    args:
      urlpath: "{{ env(DOWNWIND_DATA) or '$DOWNWIND_DATA' }}/germany-pm10/*_ei.nc"
  pm10:
    description: Daily PM10 at rural stations
    driver: csv
    args:
      urlpath: "{{ env(DOWNWIND_DATA) or '$DOWNWIND_DATA' }}/germany-pm10/pm10_daily.csv"
  stations:
    driver: csv
    args:
      urlpath: "{{ env(DOWNWIND_DATA) or '$DOWNWIND_DATA' }}/germany-pm10/stations.csv"
