"""The index of sites, which is derived from the records and serves map layers and site histories.

A result passes through the modules in this order:

1. `indexer` takes the next records from the backlog.
2. `extract` (for JSON answers) and `extract_table` (for tables) turn each into `SiteResult`s.
3. `index` writes those to the database.
4. `layers` reads them back as GeoJSON, `classes` filters and counts them, and `inputs` gives forecasts their
   starting point. Site histories are read by `runout.store.history`.
5. `withdrawal` takes them out again, if their request is withdrawn.

To add a column to the map:

- A task's outputs are columns already, so declare a new output in the task.
- For any other column, describe it in `layers.COMMON_PROPERTIES`, and give it a value of the same name. If
  the value is in the record's row, select it in `layers._VALUES`. If it is in the answer, keep it in both
  `extract.flat_answer` and `extract_table._row_values`; results that were indexed before will show null.

Neither needs a migration, because each result's values are stored as JSON.
"""
