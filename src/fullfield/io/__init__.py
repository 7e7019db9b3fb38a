"""Reading and writing files: `fields`, `tables`, and what the two share."""
