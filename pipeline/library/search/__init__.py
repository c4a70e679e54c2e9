"""Finding the clips of a library by their pictures and words, and how well captions match the pictures."""
