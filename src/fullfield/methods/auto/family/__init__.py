"""Families of runs that differ in a few parameters."""
