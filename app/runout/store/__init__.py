"""The database, Postgres or SQLite, which holds a record of every request.

`store.Store` commits and fetches each `record.Record`. It works through the `database.Database` protocol,
which `postgres` and `sqlite` implement and `urls` chooses between. `schema` declares the tables, and
`history`, `keys` and `pruning` hold the other queries.
"""
