"""Impulse waves: what a slide raises as it enters a lake, and how far that climbs the far shore."""

TITLE = "Impulse waves"
