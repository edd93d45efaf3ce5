"""The second format. Each module here is one feature's part, with an `upgrade(changes)`."""
