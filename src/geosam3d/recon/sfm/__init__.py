"""Structure from motion: the steps behind `recon.poses`."""
