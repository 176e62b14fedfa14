"""Reads rasters and vectors, routes water over a terrain model, and measures basins and slide paths.

It needs the `terrain` extra. Nothing is imported here, so that reading a survey does not load the compiler.
"""
