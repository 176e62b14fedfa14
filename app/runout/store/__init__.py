"""The record of every request, in Postgres or SQLite."""
