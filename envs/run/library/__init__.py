"""What an arena needs beside the assembly: its arguments read, and a match that is stepped."""
