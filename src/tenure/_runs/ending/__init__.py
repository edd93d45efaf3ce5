"""Moving runs from one status to the next."""
