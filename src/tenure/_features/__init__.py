"""Each feature keeps its rules, its SQL and its worker task in one folder."""
