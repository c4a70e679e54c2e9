"""The settings' records, their dotted keys, the presets, loading them, and plug-ins."""
