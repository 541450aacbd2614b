"""Population models with networks in them."""
