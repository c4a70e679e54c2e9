"""Using a trained model: its folder, the captions that it generates, and their output files."""
