"""Where finished cohorts go."""
