"""From settings and data to a chain of keyed stages, without importing torch."""
