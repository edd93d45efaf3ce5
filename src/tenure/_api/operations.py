"""The modules that do the work behind the methods of `App`, `Job` and `Run`.

They need SQLAlchemy, so those classes reach them through `on_use`, which imports this list.
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from tenure._features.actions import actions, reruns
from tenure._features.files import files, storage
from tenure._features.limits import counters
from tenure._features.locks import lock
from tenure._features.messages import inbox, sending
from tenure._features.monitoring import overview, run_records
from tenure._features.output import reading as output
from tenure._features.privacy import erasing
from tenure._features.schedules import editing
from tenure._features.waits import signals, waits
from tenure._runs import purging, records
from tenure._runs.claiming import lanes
from tenure._runs.reading import filters, reads, search
from tenure._runs.starting import starts
