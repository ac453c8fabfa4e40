"""How records become pictures."""
