"""The index of sites, which is derived from the records and serves map layers and site histories.

A result passes through the modules in this order:

1. `indexer` takes the next records from the backlog.
2. `extract` (for JSON answers) and `extract_table` (for tables) find the values of each site's rows.
3. `results` describes those rows, and packs their values into blocks.
4. `writer` commits them, and `merge` decides which of them each site shows. `pending` keeps a warning
   that is not yet due.
5. `layers` reads them back as GeoJSON, `classes` filters and counts them, and `inputs` gives forecasts their
   starting point. Site histories are read by `runout.store.history`.
6. `withdrawal` takes them out again, if their request is withdrawn.
"""
