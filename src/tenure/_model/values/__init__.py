"""Users' values: how they are checked, stored as text, and rebuilt."""
