"""Keras files and live models. What cannot be read directly goes through Keras itself."""
