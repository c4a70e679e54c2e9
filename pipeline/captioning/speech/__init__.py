"""The words spoken in a video: where someone speaks, what Whisper hears there, and remembering that."""
