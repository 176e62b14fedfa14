"""Reads and writes tables. `reader` takes CSV, xlsx, JSON and GeoJSON; `results` and `writers` give answers.

Importing `options` or `temporary` does not load polars. Most other modules do, so import them where the work
is done.
"""
