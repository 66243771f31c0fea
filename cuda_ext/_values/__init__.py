"""Host values to NumPy arrays: the slow path, for whatever the extension cannot copy as it is."""
