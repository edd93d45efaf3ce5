"""Starting a job by its name, from a process that has not imported its code."""
