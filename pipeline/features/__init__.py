"""From videos to stored features, and from the store to batches of tensors."""
