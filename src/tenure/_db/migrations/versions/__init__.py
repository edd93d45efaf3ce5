"""One module or folder for each stored format. A released one is never edited."""
