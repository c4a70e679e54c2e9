"""Caption files and the lists that come with them."""
