"""Erasing runs on request, and moving what is stored to another encryption key."""
