"""Which cohort comes next, and the one loop behind `serve` and `process`."""
