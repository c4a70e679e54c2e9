"""Buckets: their files brought to the local disk, and the remote cache. The stages see only local paths."""
