"""Writing results: rasters, polygons, tables and the folder that holds them."""
