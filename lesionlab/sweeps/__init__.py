"""Grids of jobs: composing them, launching them and saying how they went."""
