"""Column names, row indexes and group keys: checked and taken off at the entrance, and put back at the exit."""
