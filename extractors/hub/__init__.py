"""Networks that transformers builds, from the Hugging Face hub or a folder."""
