"""Tables in and out. `reader` takes CSV, xlsx and JSON; `results` and `writers` give answers back.

Only `options` and `layout` are light: the rest load polars, so import them where the work is done.
"""
