"""The differential suite: every family of PTX instructions, against a GPU's recorded answers."""
