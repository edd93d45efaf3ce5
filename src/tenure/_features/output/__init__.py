"""What a job says while it runs, and the readers who follow it."""
