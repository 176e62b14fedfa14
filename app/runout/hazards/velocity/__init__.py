"""How fast and how far a landslide travels."""
