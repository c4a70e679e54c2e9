"""What the pictures show of a video's shots: where they change, and which frames stand for one."""
