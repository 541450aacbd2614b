"""One module to a resource."""
