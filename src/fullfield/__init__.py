"""Complete flow fields, with error bars, from a few sensor readings."""
