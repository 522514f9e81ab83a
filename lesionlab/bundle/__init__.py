"""Exporting a model as a folder that needs nothing else, and scoring new images with it."""
