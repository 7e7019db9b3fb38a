"""A field reduced to its POD, a sample of points and its sensors, and the Gaussian models learnt from that.

`auto` and placement both work on it.
"""
