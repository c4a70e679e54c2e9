"""Sweeps: their definitions, and their results as tables and plots."""
