"""Attaches each feature to the kernel. It is imported when an app first opens its database."""
