"""The SiamRPN++ and IG-Track networks, their losses, and the conversion of pysot checkpoints."""
