"""From the store to batches of tensors on a model's device, quickly enough to keep a GPU busy."""
