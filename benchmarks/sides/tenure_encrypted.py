"""The mixed drain, with an encryption key."""

import os
import secrets


def drain(size: int) -> float:
    # Before the app is made. The workers inherit it.
    os.environ["TENURE_ENCRYPTION_KEYS"] = secrets.token_urlsafe(32)
    from benchmarks.sides import tenure_mixed

    seconds = tenure_mixed.drain(size)
    tenure_mixed.site.expect(size, "tenure_results WHERE value LIKE '~tenure1~%'")
    return seconds
