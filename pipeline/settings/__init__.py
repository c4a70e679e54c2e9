"""The settings' records, their dotted keys, the presets, loading them, back ends' specs, and plug-ins."""
