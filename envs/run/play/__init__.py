"""Playing matches, in this process or on workers."""
