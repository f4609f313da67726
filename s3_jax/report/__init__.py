"""A run's CSV files, HTML report and plots. They are computed from its results alone."""
