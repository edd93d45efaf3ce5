"""One module for each contestant: its jobs, which its worker imports, and its trials.

A trial takes a size and returns seconds for that many operations. It runs in a process of its
own, in an empty folder, with an empty database at $BENCH_URL.
"""
