"""Gives the workbench its scene, which is plain data, and answers its questions. It draws nothing."""
