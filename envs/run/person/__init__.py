"""A match in which a person has a seat, and the server that their browser talks to."""
