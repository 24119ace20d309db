"""Measurement, and the statistics over its samples."""
