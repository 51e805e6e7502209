"""Keras files and live models, which become SavedModels through Keras itself."""
