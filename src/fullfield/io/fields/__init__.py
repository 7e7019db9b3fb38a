"""Fields in files: one module per format, each imported only when it is used."""
