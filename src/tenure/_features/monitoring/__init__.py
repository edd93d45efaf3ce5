"""How the jobs are doing, and what is stuck."""
