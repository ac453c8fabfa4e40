"""What looks at the engine: runs, graphs, backward, profiles and tilings. The engine knows none of it."""
