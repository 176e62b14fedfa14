"""How dangerous a gully is: its risk grade, and the chance of a debris flow after a wildfire."""

TITLE = "Debris-flow risk"
