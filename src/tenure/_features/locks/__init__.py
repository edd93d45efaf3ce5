"""Users' locks, each on the database's own kind of lock."""
