"""Gaussians, fitted to the keyframes and their depth.

Adam minimises a robust colour loss and a depth loss, on the keyframes and on frames between them. A step takes two
frames, and of each a quarter of the pixels, from a random offset. The first rounds are at half size. Priors keep
Gaussians small and on the surface, and fade those on an outline that only repaint what lies behind. The most strained
ones are split. Those that no view shows, or that most views see off the surface, are removed. The stored colours are at
the median exposure. What moved is left out if it shows in over 15% of the keyframes; in fewer, the robust loss outvotes
it.
"""
