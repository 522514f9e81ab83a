"""Files -> manifest -> splits -> image cache -> batches -> views."""
