"""Pretrained networks: pixels or samples in, vectors out."""
