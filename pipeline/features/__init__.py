"""From videos to stored features."""
