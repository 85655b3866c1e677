"""Kernels on data that is already on the device, beside a copy and other libraries."""
