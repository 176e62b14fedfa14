"""What Runout does, apart from how it is asked. The API and the command line both call this."""
