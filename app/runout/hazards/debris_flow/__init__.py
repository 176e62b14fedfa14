"""How much a debris flow carries."""

TITLE = "Debris-flow size"
