"""What is shown in Weights & Biases. Nothing else depends on it."""
