"""Estimators: arrays in, arrays out, no files."""
