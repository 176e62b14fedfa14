"""The bundled models, a folder each: <task>/<name>/."""
