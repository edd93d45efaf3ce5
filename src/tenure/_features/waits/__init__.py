"""Runs that wait for a signal or a time, and waking them."""
