"""What has been measured about this machine, the file in which that is kept, and where work is done soonest."""
