"""Captioning many videos: what is remembered of each, and the files that are written."""
