"""Keeps the database servers running, which saves their start-up in each short test run."""

import signal

from tests.support.databases import Servers, why_missing
from tests.support.servers import SERVERS
from tests.support.workspace import workspace_in_memory

if __name__ == "__main__":
    workspace = workspace_in_memory()
    servers = Servers(workspace)
    for kind in SERVERS:
        if not why_missing(kind):
            servers.shared(kind)
    print(f"export TENURE_TEST_SERVERS={workspace.path}", flush=True)
    signal.pause()
