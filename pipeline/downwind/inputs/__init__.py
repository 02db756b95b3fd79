"""Reading what users bring: catalogs, grids, stations, observations and units."""
