"""Devices, arrays in and out, validation, errors, threads, and what the array API lacks."""
