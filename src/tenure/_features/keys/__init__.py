"""What a start does when its key is busy: join, follow, replace or queue."""
