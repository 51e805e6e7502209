"""Tiny chat models with tokenizers, and LiteRT-LM to talk to them."""

import json

import litert_lm
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from support.language_models import save_model

SPECIAL = ["<pad>", "<s>", "</s>", "<|im_end|>", "<tool>"]
VOCABULARY = 256 + len(SPECIAL)
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role + ': ' + m.content + '<|im_end|>' }}"
    "{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"
)
litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)


def byte_tokenizer():
    """Each byte is a token, and a text gets a start token."""
    pieces = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def save_chat_model(folder, tokenizer=None, template=TEMPLATE, family="llama", **settings):
    save_model(folder, family, **{"vocab_size": VOCABULARY} | settings)
    (tokenizer or byte_tokenizer()).save(str(folder / "tokenizer.json"))
    fields = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    write_json(
        folder / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast", **fields
    )
    return folder


def write_json(path, **fields):
    path.write_text(json.dumps(fields))


def engine(model, **options):
    return litert_lm.Engine(str(model), cache_dir=":nocache", **options)


def text_of(reply):
    return "".join(part["text"] for part in reply["content"])
