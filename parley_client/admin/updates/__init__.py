"""Telling the user of a newer release."""
