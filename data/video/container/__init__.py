"""What a video's container says: its tracks, its clock and its crop."""
