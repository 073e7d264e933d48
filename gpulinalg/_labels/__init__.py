"""Column names, row indexes, coordinates and keys: checked and taken off at the entrance, and put back at the exit."""

from .by_column import along_columns, check_last_axis
from .checks import check_columns_as_fitted, check_same_order, check_same_rows
from .containers import is_container, labels_of, take_off
from .device_keys import DeviceKeys, each_beside, keys_beside, ranks_of
from .differences import difference, is_displaced, is_shuffled
from .exits import Backend, as_dataset, as_frame, axis_of_groups, axis_of_names, column_axes, column_labels, some_of
from .keys import Keys, class_labels, factorize, places_among, positions_of
from .labelled import Axis, Labelled, Names, in_memory
from .layout import Labels, as_given, lay_out
from .months import earliest_within, months_in
from .rows import with_labels
from .saved import NOTHING, Saved, SavedAxis, axes_or_positions, positions, saved_axis, saved_coords
from .times import Times, is_duration, length_of, times_of
