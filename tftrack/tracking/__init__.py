"""Frame-by-frame tracking with a compiled tracking graph. Nothing here imports TensorFlow."""
