"""What runs as torchinc is imported, which with TORCHINC=1 is in every process.

Importing it loads no torch.
"""
