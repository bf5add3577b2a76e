"""The files that are copied into an export. They import neither torch nor torchinc."""
