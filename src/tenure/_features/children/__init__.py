"""Runs that start other runs, and wait for them."""
