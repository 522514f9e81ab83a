"""Results are files: what a job leaves behind, and the figures computed from it."""
