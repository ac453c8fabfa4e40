"""What `tinygrad-edu bench` runs: this engine and its peers, in turns, on the same inputs.

Each contestant has a process of its own, with its own threads and settings. Only there is a peer ever imported.
"""
