"""The insides of `tenure.testing`."""
