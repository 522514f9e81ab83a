"""Views of uint8 batches, made on the training device with a separate draw for each image."""
