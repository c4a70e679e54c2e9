"""Clips in, captions out. `backend.py` is the interface, and `model.py` chooses and loads one."""
