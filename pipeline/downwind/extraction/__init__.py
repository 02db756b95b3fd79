"""From model fields to station series."""
