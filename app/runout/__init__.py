"""Landslide hazard predictions with honest intervals."""
