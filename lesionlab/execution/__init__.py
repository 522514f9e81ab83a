"""Running the stages that a plan needs."""
