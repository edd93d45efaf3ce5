"""What the fault run's parts agree on. Nothing here comes from Tenure."""

BACKLOG = 10
"""The most runs of one job that may pile up, however slow the workers are."""
CALLERS = 2
LEASE = 3
ROWS = 100
SHOPS = 10
PARTS = 4
EXPORTED = 30
PASSWORD = "correct-horse-battery"
SUPPLIER_VARIABLE = "CHAOS_SUPPLIER"
FOLDER_VARIABLE = "CHAOS_FOLDER"

# The limits that the jobs `call_api` and `call_api_slowly` share. A rate is (how many, seconds).
AT_ONCE = 2
STARTS = (3, 3)
THROTTLED = (1, 2)

CHANGES = ("bare rename", "mended", "renamed", "patched", "harmless")
"""What each release changes, in turn. One that is `mended` only adds the missing `renamed=`."""


def change_in(release):
    return CHANGES[(release - 1) % len(CHANGES)] if release else "none"
