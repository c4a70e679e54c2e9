"""Training: examples, the two losses, and one loop for both."""
