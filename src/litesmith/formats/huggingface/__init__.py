"""Language models in Hugging Face's folders: config.json, and weights as safetensors."""
