"""One module a form of caption file."""
