"""A run as one web page that opens offline."""
