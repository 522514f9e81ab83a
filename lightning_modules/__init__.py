"""One LightningModule for each training method."""
