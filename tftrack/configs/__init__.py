"""Model and tracking settings, with their help and ranges. Importing them does not import TensorFlow."""

from tftrack.configs.agrcnn import AGRCNNConfig, PaperTracking
from tftrack.configs.siamese import IGTrackConfig, SiamRPNPPConfig
from tftrack.configs.tracking import AGRCNNTracking, SiameseTracking

MODEL_CONFIGS = (AGRCNNConfig, SiamRPNPPConfig, IGTrackConfig)
TRACKING_CONFIGS = (AGRCNNTracking, PaperTracking, SiameseTracking)
