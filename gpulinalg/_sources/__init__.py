"""Any input as a `Source`, and its rows as blocks on the device that computes."""
