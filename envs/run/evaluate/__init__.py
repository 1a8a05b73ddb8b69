"""Playing fixed schedules of matches: evaluations and tournaments."""
