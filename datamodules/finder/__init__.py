"""Finding the lesion in an image that has no mask."""
