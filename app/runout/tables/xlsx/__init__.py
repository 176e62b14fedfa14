"""Reads and writes xlsx workbooks."""
