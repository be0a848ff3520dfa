"""Skin patterns: head-up L* crops, an autoencoder, and clusters that a person names."""
