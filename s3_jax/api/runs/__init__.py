"""The `Run` classes, evaluation and export."""
