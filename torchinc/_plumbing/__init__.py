"""Warnings, torch's errors, settings and temporary changes, which any module may need."""
