"""Tasks, models and the one prediction path. Knows nothing of HTTP, SQL or file formats."""
