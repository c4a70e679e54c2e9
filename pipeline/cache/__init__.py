"""The cache folder: its parts, the stages' sealed outputs, and upkeep."""
