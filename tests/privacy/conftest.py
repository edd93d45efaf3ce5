import pytest

import tenure


@pytest.fixture
def apps(site):
    """Makes apps with other keys on the site's database, as other processes would have."""
    made = []

    def make(*keys, every=0.0, lease=0.0):
        made.append(app := tenure.App(site.url, encryption_keys=keys, files=site.folder / "files"))
        clock = app._runtime.clock
        clock.intervals = clock.intervals._replace(encryption_keys=every, plain_text=lease, retry=0)
        return app

    yield make
    for app in made:
        app.close()
