"""The language model of SmolVLM2, as a captioner."""
