"""Reading and writing files: one module per format, each imported only when it is used."""
