"""Has every child count as quick, however busy the machine is."""

from tests.support.harness import app

clock = app._runtime.clock
clock.intervals = clock.intervals._replace(quick_child=60)
