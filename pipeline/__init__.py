"""The stages as plain functions, with their settings, presets and metrics."""
