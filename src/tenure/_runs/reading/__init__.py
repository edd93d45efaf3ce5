"""Reading and searching runs."""
