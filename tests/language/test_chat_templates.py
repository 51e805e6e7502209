"""A chat template gives in LiteRT-LM the text that it gives in transformers."""

import pytest
import transformers
from support.chats import TEMPLATE, engine, save_chat_model

import litesmith
from litesmith.formats.chat import Template
from litesmith.formats.litertlm.template import translated

HISTORY = [
    {"role": "system", "content": "  Be (very) brief, é.\n"},
    {"role": "user", "content": "One?"},
    {"role": "assistant", "content": "<think>hm</think> Yes"},
]
QUESTION = {"role": "user", "content": "Two,three"}
EXPRESSIONS = [
    "m.content.strip() + m.content.lstrip(' B') + m.content.rstrip()",
    "m.content.upper() ~ m.role.title() ~ m['role'].capitalize() ~ m.content.lower()",
    "m.content.split(',')[0] + m.content.split(',')[-1] + '/'.join(m.content.split())",
    "m.content.split('e', 1)[-1].replace('(', ',').strip('?')",
    "'y' if m.content.startswith(('One', 'Tw')) or m.content.endswith('s') else 'n'",
    "m.get('role') + m.get('absent', 'x') + ('n' if m.get('absent') is none else 'y')",
    "'y' if absent is none else 'n'",
    "'y' if tools is none and tools is not iterable and documents is defined else 'n'",
    "'y' if (absent | default(none)) is none and m.role is sequence else 'n'",
    "absent | length + m.content | length * 2 - 7 // 2 + -loop.index0 % 2",
    "'y' if 0 < loop.index0 <= 2 and not m.role in ['user'] and 'x' not in m.role",
    "m.content[1:3] + m.content[::-1] + m.content[-2:] + m.content[:1]",
    "{'a': [1, none], 'b': m.content} | tojson(ensure_ascii=False)",
    "{'a': 'x'}.keys() | join ~ {'a': 'x'}.values() | join ~ {'a': 'x'}.items() | length",
    "messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | join('+')",
    "'call x.strip() or y.items() {% or \"so\" \\\\ 😀'",
    "eos_token + bos_token + pad_token | default('none')",
    "loop.previtem.role if not loop.first else loop.nextitem.role",
    "'y' if loop.first is sameas true else 'n'",
]
STATEMENTS = [
    TEMPLATE,
    "{# note #}\n  {% for m in messages %}\n  <{{ m.role }}>\n    {%- if true %} x {% endif -%}\n\n"
    "{{ m.content }}\n  {% endfor %}\nend\n",
    "{% for m in messages %}\n  {% generation %}\n{{ m.content }}\n {%- endgeneration -%} .\n"
    "{% endfor %}",
    "{% macro turn(m, end='.') %}{{ m.content + end }}{% endmacro %}"
    "{% for m in messages if m.role != 'system' %}{{ turn(m) }}{{ turn(m, end='!') }}"
    "{% else %}none{% endfor %}",
    "{% set ns = namespace(n=0) %}{% set system = messages[0] %}{% set messages = messages[1:] %}"
    "{% for m in messages %}{% set ns.n = ns.n + 1 %}{% endfor %}{{ ns.n }}{{ system.content }}"
    "{% for k, v in {'a': 1}.items() %}{{ k }}{{ v }}{% endfor %}"
    "{% set text %}{{ messages[-1].content }}{% endset %}{{ text * 2 }}",
    "{% if not tools is defined %}{% set tools = none %}{% endif %}"
    "{% if tools is not none %}tools{% elif messages %}plain{% else %}empty{% endif %}",
]
DROPS_REASONING = (
    "{% for m in messages %}<{{ m.role }}>{% if m.role == 'assistant' and loop.last %}<think>"
    "{% endif %}{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
ENDS_THE_TEXT = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% else %}{{ eos_token }}{% endif %}"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("chat"))


@pytest.fixture(scope="module")
def runtime(folder):
    with engine(litesmith.convert(folder, folder / "model.litertlm").path) as opened:
        yield opened


def for_runtime(text, folder):
    return translated(Template(text, folder, {"bos_token": "<s>", "eos_token": "</s>"}))


def expected(text, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(
        [*HISTORY, QUESTION], chat_template=text, tokenize=False, add_generation_prompt=True
    )


def rendered(text, runtime):
    with runtime.create_conversation(messages=HISTORY, chat_template=text) as talk:
        return talk.render_message_to_string(QUESTION)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression(expression, folder, runtime):
    text = f"{{% for m in messages %}}[{{{{ {expression} }}}}]{{% endfor %}}"
    assert rendered(for_runtime(text, folder), runtime) == expected(text, folder)


@pytest.mark.parametrize("text", STATEMENTS)
def test_statements_and_white_space(text, folder, runtime):
    assert rendered(for_runtime(text, folder), runtime) == expected(text, folder)


def test_the_runtime_gets_an_untranslated_template_wrong(folder, runtime):
    text = "{% for m in messages %}{{ m.content }}{% endfor %}"
    assert rendered(text, runtime) != expected(text, folder)
    with pytest.raises(RuntimeError, match="Failed to apply template"):
        rendered(TEMPLATE, runtime)


@pytest.mark.parametrize("text", [DROPS_REASONING, ENDS_THE_TEXT])
def test_a_template_that_changes_the_past_still_takes_further_messages(text, folder, runtime):
    template = for_runtime(text, folder)
    assert rendered(template, runtime) == expected(text, folder)
    with runtime.create_conversation(chat_template=template, max_output_tokens=2) as talk:
        for question in "One", "Two":
            talk.send_message(question)
            assert talk.render_message_to_string("More") == "<user>More<end><assistant>"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{% for m in messages %}\n{% break %}{% endfor %}", "the statement 'break' in line 2"),
        ("{% include 'other.jinja' %}", "the statement 'include'"),
        ("{{ messages[0].content.zfill(3) }}", "the method 'zfill'"),
        ("{{ messages | wordwrap }}", "the filter 'wordwrap'"),
        ("{{ messages | map('urlize') }}", "the filter 'map' with 'urlize'"),
        ("{{ messages is callable }}", "the test 'callable'"),
        ("{{ cycler(1, 2) }}", "the function 'cycler'"),
        ("{{ '%s' % 1 }}", "formatting with %"),
        ("{% if %}", "has a fault in line 1"),
        ("{{ x" + ".get(1)" * 40 + " }}", "an expression of this length"),
        ("{{ " + "(" * 5000 + " }}", "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_what_the_runtime_cannot_run_is_found_while_converting(text, message, tmp_path):
    folder = save_chat_model(tmp_path / "model", template=text)
    with pytest.raises(litesmith.ConversionError, match=message):
        litesmith.convert(folder, tmp_path / "model.litertlm")
    assert not (tmp_path / "model.litertlm").exists()
    (folder / "chat_template.jinja").write_text(TEMPLATE)  # as the hint says
    assert litesmith.convert(folder, tmp_path / "model.litertlm").size
