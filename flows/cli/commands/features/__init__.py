"""The commands that make, show, import and export features."""
