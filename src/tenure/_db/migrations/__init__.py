"""The stored formats, and upgrading from one to the next."""
