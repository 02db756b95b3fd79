description: Particles above 100 nm at six European stations from CAMS. Two years train, and the next is the test.
catalog: ../catalogs/cams-n100.yaml
output: ../results/cams-n100
model: cams
observations: n100
only_stations: [HEL, MLP, ASP, BSL, HPB, VIE]
wind: [u, v]
targets:
  n100: {units: cm-3}
split:
  stations:
    HEL: {train_from: 2016-01-01, test_from: 2018-01-01, test_until: 2018-12-31}
    MLP: {train_from: 2008-01-01, test_from: 2010-01-01, test_until: 2010-12-31}
    ASP: {train_from: 2005-01-01, test_from: 2007-01-01, test_until: 2007-12-31}
    BSL: {train_from: 2012-01-01, test_from: 2014-01-01, test_until: 2014-12-31}
    HPB: {train_from: 2010-01-01, test_from: 2012-01-01, test_until: 2012-12-31}
    VIE: {train_from: 2013-01-01, test_from: 2015-01-01, test_until: 2015-12-31}
