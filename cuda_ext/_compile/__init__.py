"""From source, images and pickles to a `Program`: what a `Module` loads, with names and types.

The ways in are in routes.py. What only a cache miss or a link needs is imported on first use.
"""
