"""How Tenure behaves as its tables, its uptime and its fleet grow."""
