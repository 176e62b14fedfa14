"""A reader for each format of seismic file."""
