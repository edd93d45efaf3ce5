"""What is opened once in a process, and shared by the runs that it works."""
