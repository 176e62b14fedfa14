"""Rockfall from seismograms: single impacts near a geophone array, and large falls seen from afar."""

TITLE = "Rockfall"
