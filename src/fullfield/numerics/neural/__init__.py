"""The networks of `auto`, as functions of plain trees of weights. Its modules import JAX."""
