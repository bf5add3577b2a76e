"""Reading and writing users' files and bytes."""
