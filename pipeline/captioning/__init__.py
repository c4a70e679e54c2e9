"""Clips in, captions out: the back ends, the one driver of them all, what is remembered, and speech."""
