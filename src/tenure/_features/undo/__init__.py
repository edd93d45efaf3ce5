"""Undoing what a run did, when it does not complete."""
