"""The numerical routines that `auto`, `repair` and placement share: plain arrays in, plain arrays out."""
