"""A job's own transactions, behind the fence."""
