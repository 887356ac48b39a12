"""Stored text, made safe to show."""
