"""Dense depth for the keyframes."""
