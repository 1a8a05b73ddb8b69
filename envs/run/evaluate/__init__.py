"""Playing an evaluation's fixed schedule of matches."""
