"""Gaussians, fitted to the keyframes and their depth."""
