"""How fast and how far a landslide travels."""

TITLE = "Landslide speed and runout"
