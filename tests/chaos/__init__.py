"""The fault run: `make chaos`. CONTRIBUTING.md says what it does and what it checks."""
