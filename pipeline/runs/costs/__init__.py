"""What a run will take: its disk, and for a dry run also its time and its downloads."""
