"""The bundled models, each in a folder <task>/<name>/."""
