"""Taking due runs for a worker."""
