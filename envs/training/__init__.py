"""Records to rows, scores and metrics. Everything here is pure."""
