"""Warnings, settings and temporary changes, which any module may need."""
