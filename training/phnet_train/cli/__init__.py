"""The model builder's commands. They load torch only once they have work."""
