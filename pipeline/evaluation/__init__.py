"""Judging a model: its predictions, the baselines beside them, comparisons and advice."""
