"""Runs the plugins that users write against `litesmith.plugin`."""
