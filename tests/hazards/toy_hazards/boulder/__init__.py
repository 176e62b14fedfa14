"""A toy hazard: all that a new one needs is in this folder."""
