"""Translates a chat template for LiteRT-LM. It is parsed and written out again, never rendered."""

from __future__ import annotations

import re
from collections.abc import Iterable

from jinja2 import Environment, TemplateSyntaxError, nodes

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.chat import Template
from litesmith.formats.litertlm.expressions import Expressions, Unsupported, literal

# These tags mark the answers for training, and are to leave only their effect on white space.
_GENERATION = re.compile(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})")
# The runtime gives a message's content as a list of parts, and templates expect one text.
_JOINING = """
{% set _joined = namespace(messages=[]) %}
{% for message in messages %}
  {% set text %}
    {% if message.content is string %}
      {{ message.content }}
    {% elif message.content %}
      {% for part in ([message.content] if message.content is mapping else message.content) %}
        {% set piece = part.text if part.text is defined else part.response | default(part) %}
        {{ piece if piece is string else piece | tojson }}
      {% endfor %}
    {% endif %}
  {% endset %}
  {% set _joined.messages = _joined.messages + [dict(message, content=text)] %}
{% endfor %}
"""
# For a further message, the runtime renders the chat with and without it, and feeds the difference.
# It fails if the past then reads differently, as where a template drops earlier reasoning or ends
# the last answer with an end of text. So the past is rendered with a question after it, and cut
# where that starts. A mark in place of the last answer shows where that is.
_CONTINUING = """
{% set all = _joined.messages %}
{% set whole = _chat(all, add_generation_prompt) %}
{% if add_generation_prompt or not all or all[-1].role != "assistant" or all[-1].tool_calls %}
  {{ whole }}
{% else %}
  {% set question = [{"role": "user", "content": "?"}] %}
  {% set longer = _chat(all + question, true) %}
  {% set mark = "<the last answer>" %}
  {% set marked = all[:-1] + [{"role": "assistant", "content": mark}] %}
  {% set rest = _chat(marked + question, true) | split(mark) | last %}
  {% set ending = _chat(marked, false) | split(mark) | last %}
  {% if rest is not startingwith(ending) %}
    {% set ending = ending | replace(eos_token, "") %}
  {% endif %}
  {% set kept = ending | length if rest is startingwith(ending) else 0 %}
  {{ whole if longer is startingwith(whole) else longer[:longer | length - rest | length + kept] }}
{% endif %}
"""
# transformers always defines these.
_ABSENT = """
{% set tools = tools if tools is defined else none %}
{% set documents = documents if documents is defined else none %}
"""


def translated(template: Template) -> str:
    """Return a template that gives in LiteRT-LM what this one gives in transformers."""
    environment = Environment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    text = _GENERATION.sub(_as_condition, template.text)
    hint = (
        f"put a template without that in {template.file.with_name('chat_template.jinja')}, "
        "or write the bare model, with -o model.tflite"
    )
    place = f"the chat template in {template.file}"
    try:
        tree = environment.parse(text)
        macros = [macro.name for macro in tree.find_all(nodes.Macro)]
        body = _Statements(Expressions(macros))(tree.body)
    except TemplateSyntaxError as error:
        raise Refusal(
            f"{place} has a fault in line {error.lineno}: {error.message}", hint
        ) from None
    except Unsupported as what:
        raise Refusal(f"{place} has {what}, which LiteRT-LM cannot run", hint) from None
    except RecursionError:
        raise Refusal(f"{place} is nested too deeply", hint) from None
    tokens = [_tag(f"set {name} = {literal(x)}") for name, x in template.variables.items()]
    chat = _block("macro", "_chat(messages, add_generation_prompt)", body)
    return "".join(tokens) + _on_one_line(_ABSENT) + chat + _on_one_line(_JOINING + _CONTINUING)


def _as_condition(tag: re.Match[str]) -> str:
    return tag[1] + ("if" if tag[1].endswith("end") else "if true") + tag[2]


def _on_one_line(text: str) -> str:
    return "".join(map(str.strip, text.splitlines()))


def _tag(text: str) -> str:
    return f"{{% {text} %}}"


def _block(keyword: str, head: str, body: str) -> str:
    return _tag(f"{keyword} {head}") + body + _tag(f"end{keyword}")


class _Statements:
    """Plain text becomes a literal, so no rule about white space applies a second time."""

    def __init__(self, expression: Expressions) -> None:
        self._expression = expression

    def __call__(self, body: Iterable[nodes.Node]) -> str:
        return "".join(map(self._statement, body))

    def _statement(self, node: nodes.Node) -> str:
        text = self._expression
        match node:
            case nodes.Output():
                return "".join(f"{{{{ {text(each)} }}}}" for each in node.nodes)
            case nodes.If():
                others = [_tag(f"elif {text(each.test)}") + self(each.body) for each in node.elif_]
                body = self(node.body) + "".join(others) + self._otherwise(node.else_)
                return _block("if", text(node.test), body)
            case nodes.For(recursive=False):
                head = f"{text(node.target)} in {text(node.iter)}"
                head += f" if {text(node.test)}" if node.test else ""
                return _block("for", head, self(node.body) + self._otherwise(node.else_))
            case nodes.Assign():
                return _tag(f"set {text(node.target)} = {text(node.node)}")
            case nodes.AssignBlock(filter=None):
                return _block("set", text(node.target), self(node.body))
            case nodes.Macro():
                names = [each.name for each in node.args]
                for index, default in enumerate(node.defaults, len(names) - len(node.defaults)):
                    names[index] += f"={text(default)}"
                return _block("macro", f"{node.name}({', '.join(names)})", self(node.body))
        raise Unsupported(f"the statement '{type(node).__name__.lower()}'", node)

    def _otherwise(self, body: list[nodes.Node]) -> str:
        return _tag("else") + self(body) if body else ""
