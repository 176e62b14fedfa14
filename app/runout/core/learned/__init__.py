"""Trained models: their stored form, how they are run, and how their bounds are built."""
