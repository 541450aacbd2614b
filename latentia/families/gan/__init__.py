"""Generative adversarial networks for tables and pictures."""
