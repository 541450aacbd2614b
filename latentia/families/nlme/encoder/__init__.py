"""Amortized encoding: a network guesses each subject's latents, and the model checks the guess."""
