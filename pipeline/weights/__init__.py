"""Pretrained weights and word vectors: found on this machine, or downloaded."""
