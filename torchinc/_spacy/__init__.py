"""Everything that depends on spaCy's internals."""
