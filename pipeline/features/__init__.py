"""From videos to stored features, and the corpus that joins those to captions."""
