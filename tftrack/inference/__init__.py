"""The tracking graph and its components. `graph.py` describes how one frame passes through them."""
