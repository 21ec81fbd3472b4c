"""Model directories, the presets that ship as such directories, and the migration of stored formats."""

from tftrack.presets.directory import DEFAULT_PRESET, ModelDirectory, list_presets, locate_model, write_model

__all__ = ["DEFAULT_PRESET", "ModelDirectory", "list_presets", "locate_model", "write_model"]
