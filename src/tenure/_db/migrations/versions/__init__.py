"""One module for each stored format. A released one is never edited."""
