"""The supervisor, which claims and watches, and the runners, which call the jobs."""
