"""Discrete-element runs of the chute, on LIGGGHTS. An offline tool: serving never imports it."""
