"""The captioners and the search that serves them: tensors in, tensors out."""
