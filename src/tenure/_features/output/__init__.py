"""What a job emits and logs while it runs, and the readers who follow it."""
