"""Lightning callbacks that watch, checkpoint and stop training."""
