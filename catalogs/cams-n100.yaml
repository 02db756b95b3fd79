# Modified Copernicus Atmosphere Monitoring Service information (2021), and particle counts from INAR, University of
# Helsinki, and the station operators. Read from DOWNWIND_DATA/cams-n100 if that is set, and otherwise from the public
# copy in the repository ellarauth/CCN-proxy-modeling.
sources:
  cams:
    description: 24 daily CAMS variables at six stations; the file's name is the station
    driver: csv
    args:
      urlpath: "{{ env(DOWNWIND_DATA) ~ '/cams-n100' if env(DOWNWIND_DATA) else public }}/{aerosols,atmospheric,boundary_layer_height,gases,slow_access,wind}/{HEL,MLP,ASP,BSL,HPB,VIE}.csv"
    parameters: &public
      public:
        description: The public copy
        type: str
        default: https://raw.githubusercontent.com/ellarauth/CCN-proxy-modeling/b31527e2502b8712c645d57edb05e8fb4589c224/data
  n100:
    description: Daily means of the number of particles above 100 nm
    driver: csv
    args:
      urlpath: "{{ env(DOWNWIND_DATA) ~ '/cams-n100' if env(DOWNWIND_DATA) else public }}/n100_data.csv"
    parameters: *public
