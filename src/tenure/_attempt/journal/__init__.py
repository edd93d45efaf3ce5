"""What a run has done, and how a replay is given it again."""
