"""The functions that join the rest. `fullfield` exports them."""
