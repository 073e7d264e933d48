"""Column names, row indexes and group keys: checked and taken off at the entrance, and put back at the exit."""

from .frames import Names, check_same_columns, check_same_index, column_names, labels_to_numpy, unlabelled
from .keys import Keys, factorize, positions_of
