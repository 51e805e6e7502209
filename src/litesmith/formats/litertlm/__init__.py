"""LiteRT-LM's container: a language model with its tokenizer and its settings for a chat."""
