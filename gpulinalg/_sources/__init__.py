"""Input as blocks of rows on the device that computes."""
