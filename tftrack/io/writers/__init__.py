"""Writers of tracks, videos, plots and images, and the checks and locks on their paths."""
