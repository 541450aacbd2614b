"""Ways to infer the latents, and to maximise the likelihood that is left when they are integrated out."""
