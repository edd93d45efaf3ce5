"""Helpers for an application's own tests: a throwaway database, and jobs that run inline."""

from tenure._testing.sandbox import Sandbox

__all__ = ["Sandbox"]
