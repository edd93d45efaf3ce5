"""The objects that programs use: `App`, `Job`, `Run`, `Schedule` and the contexts."""
