"""Between a user's table and a model's numbers, in both directions. What is learned here is JSON-ready."""
