"""Recording new runs."""
