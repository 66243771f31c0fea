"""IPython and Jupyter."""
