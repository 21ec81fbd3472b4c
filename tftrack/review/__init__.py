"""The browser page in which a user marks targets, reviews and corrects their tracks, and exports them."""

from tftrack.review.notebook import open_in_notebook

__all__ = ["open_in_notebook"]
