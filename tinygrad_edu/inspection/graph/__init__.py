"""The live graph under a tensor, turned into records and into answers for the explorer."""
