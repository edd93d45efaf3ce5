"""Calling `on_finish` and `on_purge` at least once."""
