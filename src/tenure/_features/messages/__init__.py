"""Messages to a run, the race between signals, children and messages, and restarts."""
