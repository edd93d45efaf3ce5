"""Schedules, and turning their ticks into runs."""
