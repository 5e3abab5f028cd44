"""Dense depth for the keyframes.

PatchMatch finds a slanted plane for every pixel, against four other keyframes. A depth is measured where the window has
texture and two more views agree within 1%. Floors and table tops are found by RANSAC, and plain walls by the line where
they meet the floor. Each patch of colour takes the plane that its rim and the other views support, or else its
neighbours' depth. Guesses are kept clear of the camera's path.
"""
