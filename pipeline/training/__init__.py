"""Training: the first weights, batches, the two losses, and one loop for both."""
