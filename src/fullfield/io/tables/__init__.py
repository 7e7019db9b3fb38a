"""Sensor tables and readings."""
