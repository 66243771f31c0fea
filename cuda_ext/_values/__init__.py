"""Host values and dtypes: what the extension's converter leaves to NumPy, and its wording."""
