"""What people do to runs: cancel, recover, resolve and rerun."""
