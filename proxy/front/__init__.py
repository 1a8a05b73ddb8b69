"""The HTTP server that outside programs call as if it were a model's API."""
