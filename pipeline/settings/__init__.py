"""The settings' records, their dotted keys, and the presets."""
