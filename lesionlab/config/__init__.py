"""From a command line to checked settings, without importing torch."""
