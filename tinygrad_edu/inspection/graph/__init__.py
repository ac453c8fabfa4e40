"""The graph under a tensor or behind a run: sorted into the user's calls, and made into a record."""
