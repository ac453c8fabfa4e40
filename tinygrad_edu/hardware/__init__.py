"""What has been measured about this machine, and the file in which that is kept."""
