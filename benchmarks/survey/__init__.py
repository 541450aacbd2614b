"""Times every verb of every family through HTTP, the client and the command line, and checks each answer."""
