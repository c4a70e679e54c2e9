"""What people change in a library's table: reading it, and keeping their corrections."""
