"""The kernel's SQL: starting, claiming, ending, reading and purging runs."""
