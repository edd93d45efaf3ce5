"""The fault run: `make chaos`. docs/promises.md says what it does and what it checks."""
