"""One attempt at a run: calling the job, stopping it, and recording what it does."""
