"""A checked model to machine code, and the walk through its doses and samples."""
