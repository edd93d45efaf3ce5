from django.test.runner import DiscoverRunner


class OnTheRealDatabase(DiscoverRunner):
    """For tests that share the database with a worker."""

    def setup_databases(self, **kwargs):
        return []
