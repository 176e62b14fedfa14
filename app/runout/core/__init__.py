"""Tasks, models and the one prediction path. This package knows nothing of HTTP, SQL or file formats."""
