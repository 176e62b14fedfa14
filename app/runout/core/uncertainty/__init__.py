"""Uncertain inputs in; the spread of the answer, and what causes it, out. Works for any task and model."""
