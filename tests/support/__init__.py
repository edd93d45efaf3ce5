"""Throwaway database servers, the fixtures that hand them out, and a proxy that injects faults."""
