"""AGRCNN's layers and losses. `model.py` connects them."""
