"""What PPCA and the Gaussian mixture share: an exact density over a table, and the verbs that follow from it."""
