"""Rules with no I/O: states, outcomes, retries and options."""
