"""Finding an offset and a drift between a logger's clock and the snapshots'. docs/clocks.md has the method.

`synchronising` states the order, and `maps` has the result.
"""
