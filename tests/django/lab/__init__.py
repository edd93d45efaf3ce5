"""An app that is copied into each test's project, and imported only there."""
