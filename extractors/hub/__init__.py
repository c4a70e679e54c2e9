"""Models of the Hugging Face hub: their revisions, and the networks that transformers builds from their files."""
