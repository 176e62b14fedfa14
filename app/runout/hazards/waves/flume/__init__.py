"""How `flume`, the default model of `wave-height`, is made. Never imported to serve."""
