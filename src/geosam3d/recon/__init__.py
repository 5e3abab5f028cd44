"""From footage to cameras and Gaussians."""
