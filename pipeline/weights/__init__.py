"""Whatever is pretrained: `record.py` describes one such thing, and the other modules find and download each kind."""
