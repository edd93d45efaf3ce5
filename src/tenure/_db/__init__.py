"""Connections, tables and migrations, with what differs between databases."""
