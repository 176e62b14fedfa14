"""Reads seismograms and what is known of their stations, and gives ground velocity in m/s."""
