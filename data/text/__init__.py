"""Words: splitting captions, the vocabulary, and word vectors."""
