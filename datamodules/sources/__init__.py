"""Readers. Each gives the manifest of `datamodules.manifest`, and none imports torch."""
