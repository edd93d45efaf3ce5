"""Measurements. `make bench` compares Tenure with its peers; `make bench-growth` scales it."""
