"""A run's folder: taking it, filling it, and reading its settings back."""
