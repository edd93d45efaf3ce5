"""Limits on how many runs begin, over all workers."""
