"""A model as a graph of operations."""
