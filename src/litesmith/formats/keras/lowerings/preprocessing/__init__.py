"""The layers that prepare images, numbers, categories and sound."""
