"""Update notices."""
