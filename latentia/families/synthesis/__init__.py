"""What the VAE and the GAN share: their view of tables and pictures, and the verbs that only need draws."""
