"""Variational autoencoders for tables and pictures."""
