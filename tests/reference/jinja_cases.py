"""Writes jinja_cases.json beside this file: short templates, and what they give in transformers' Jinja.

The text is null where that raises an error.
"""

import datetime
import json
from pathlib import Path
from unittest import mock

from transformers.utils import chat_template_utils

VARIABLES = {
    "text": " Ünï 世界\t𝄞\u00a0\u3000",
    "odd": 'it\'s "so" \\ \n\r\x00\x1f\x7f\x85\u00ad\u2028\U000e0001 é',
    "numbers": [0, -7, 2.0, 0.1, 1e-5, 0.0001, 1e15, 1e16, 1.5e300, -0.0, 9007199254740993],
    "schema": {"type": "array", "items": {"z": None, "a": [True, {}, []]}},
    "people": [{"name": "bo", "age": 30, "pet": {"kind": "cat"}}, {"name": "Al", "age": 30}, {"name": "Cy", "age": 4}],
}

WHITE_SPACE = [
    "a\n  {% if true %}\n  b\n  {% endif %}\n  c\n",
    "a {% if true %} b {% endif %} \n c\n\n",
    "  {% if true %}a{% endif %}\n\t{# note #}\n  {{ 1 }}\n  b",
    "a \n {%- if true -%} \n b \n {{- 1 -}} \n c {#- note -#} d{% endif %}",
    "a\n  {%+ if true +%}\nb{% endif %}\n {#+ note +#}\n{{+ 1 }}",
    "{{ 1 }}  {% if true %}\n  {% endif %}{{ 'a\r\nb' }}\r\nc\rd\r\n",
    "a\n {% raw %}\n{{ b }}{% if %}\n {% endraw %}\nc {%- raw -%} d {%- endraw -%} e",
    "{ {{ {'a': {'b': 1}} }} } %} }} {{ '}} %}' }}{#}#}{##}",
]

# Each is printed.
EXPRESSIONS = r"""
'a' "b" '\x41\u00e9\U0001d11e\101\q\'\\' ~ 'é\t'
1_000, 1.5e3, 2E-2, true, None, (), (1,), [1, 2,], {1: 'a', 'b': (2, 3), 1: 'c'}
text, odd, "it's", numbers, schema, missing
1 + 2 * 3 - 4, 7 // 2, -7 // 2, 7 % -3, -7 % 3, 7 / 2, 2 ** 3 ** 2, 2 ** -1, -2 ** 2, 7.5 // 2, -7.5 % 2, true + 1
'a' ~ 1 ~ none ~ missing ~ [1], 2 * 3 ~ 4, 'ab' * 2, 2 * [1], 'a' * -1, [1] + [2], -3 | abs, +1
1 < 2 <= 2, 3 > 2 > 2, 1 == 1.0, 'a' < 'b', [1, 2] < [1, 3], [1] == (1,), {'a': 1, 'b': 2} == {'b': 2, 'a': 1}
'世' in text, '' in '', 2 not in numbers, 'type' in schema, 1 in missing, not 1 in [1], none == missing
0 or '' or 'a', 1 and [] and 2, not none, 1 if false, 1 if false else 2 if false else 3, missing or none
text[2], text[-3], text[99], text[1:4], text[::-1], text[5:1:-2], text[:-99], text[-2:]
numbers[1:][:2], numbers[::5], numbers[-2::-4], numbers[99:]
numbers[99], numbers.1, people.0.name, people[0]['pet'].kind
schema['items'], schema.items is callable, schema.nothing is defined, none.x is defined, text.x is defined
schema.get('type'), schema.get('x'), schema.get('x', 1)
schema.keys() | list, schema.values() | first, schema.items() | list
text.strip(), text.lstrip(), text.rstrip(), 'xéaxé'.strip('éx')
text | trim, 'xax' | trim('x'), none | trim, missing | trim
text.split(), ' a b  c '.split(none, 1), 'a,b,,c'.split(',')
'a--b--c'.split('--', 1), 'a.b.c'.rsplit('.', 1), ''.split(',')
'a\nb\r\n\nc\x0bd\n'.splitlines(), 'a\r\nb'.splitlines(true), '-'.join(['a', 'b']), 'aaa'.replace('a', 'bb', 2)
text.startswith(' Ü'), text.endswith(('a', '\u3000')), text.find('界'), text.find('?'), 'aaaa'.count('aa')
'abc'.removeprefix('a'), 'abc'.removesuffix('a'), 'abc'.removesuffix('bc'), '{} {x} {{}} {}'.format(1, 'b', x=none)
'straße É'.upper(), text | lower, 'éA b' | capitalize
"it's a_b c-d (eF" | title, "it's a_b".title(), 12 | replace('1', 'x')
text | length, schema | count, missing | length, text | first, people | last, [] | first, schema | first, 'ab' | list
missing | default('a'), none | default('a'), '' | d('a', true), missing | default, missing | default(none), 1 | string
'12' | int, ' -1.9 ' | int, 'x' | int, 'x' | int(5), 2.7 | int, none | int, '1e3' | float, 'x' | float, true | int
people | map(attribute='name') | join(', ')
people | map(attribute='pet', default=0) | list, ['a '] | map('trim') | list
people | selectattr('pet') | list, people | rejectattr('age', 'gt', 5) | list, people[:1] | join(attribute='pet.kind')
numbers[:4] | select | list, range(6) | reject('odd') | list
range(6) | select('in', [1, 9]) | list, none | select | list
'yes' if [] | select else 'no', [1, 2] | reverse | list, 'ab' | reverse, schema | items | first, missing | items | list
people | sort(attribute='name'), people | sort(true, attribute='age'), ['b', 'A', 'a'] | sort(case_sensitive=true)
{'b': 1, 'A': 2} | dictsort, {'b': 1, 'A': 2} | dictsort(by='value'), ['a', 'A', 'b'] | unique | list, [1, 3, 2] | max
people | sum(attribute='age'), people | min(attribute='age')
range(2, 9, 3) | list, range(3, 0, -1) | list, dict(schema, a=1)
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent('>'), '<a>' | safe ~ '<'
(text, odd, numbers, schema, {1: 2, none: 3}) | tojson
(schema | tojson(indent=2)), (schema | tojson(indent=0)), (people | tojson(separators=(',', ':'), sort_keys=true))
(text ~ odd) | tojson(ensure_ascii=true)
6 is divisibleby 3, 3 is not even, 1 is eq(1), none is sameas none
1 is sameas true, 1 is in [1], schema is sameas schema
strftime_now('%d %b %Y, %A %B %-d, %-m/%y %a %j %H:%M:%S %I%p %F %T %D %e %% %z')
missing.x
missing['x']
missing + 1
'a' + 1
'a' + none
1 / 0
1 < 'a'
'a' in none
none | length
missing | tojson
numbers.append(1)
schema.update({})
text[::0]
range(100001)
raise_exception('no')
1 +
"""

KINDS = "defined undefined none boolean true false integer float number string mapping sequence iterable"

STATEMENTS = [
    *(
        f"{{% for x in [missing, none, true, 0, 0.5, '', [], {{}}] %}}{{{{ x is {kind} }}}}{{% endfor %}}"
        for kind in KINDS.split()
    ),
    "{% for x in 'abc' %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last] }}"
    "{{ [loop.length, loop.previtem, loop.nextitem] }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{% for key in schema %}{{ key }}{% endfor %}",
    "{% for x in range(9) if x is odd %}{{ x }}{{ loop.last }}{% endfor %}"
    "{% for x in missing %}a{% else %}b{% endfor %}",
    "{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x > 3 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in 'ab' %}{% for y in 'cd' %}{{ loop.index }}{% break %}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set n = 0 %}{% for x in 'ab' %}{{ n }}{% set n = n + 1 %}{{ n }}{% endfor %}{{ n }}{{ x }}",
    "{% if true %}{% set text = text | trim %}{% endif %}{{ text }}{% set a, b = 1, 2 %}{{ a + b }}",
    "{% set ns = namespace({'a': 1}, n=0) %}{% for x in 'ab' %}{% set ns.n = ns.n + ns['a'] %}{% endfor %}{{ ns.n }}",
    "{% set x %} a{{ 1 }} {% set y = 2 %}{% endset %}"
    "{% set z | trim | replace('b', 'c') %} b {% endset %}{{ x, y, z }}",
    "{% filter upper %}a{{ 'b' }}{% endfilter %}{% generation %}c{% set d = 1 %}{% endgeneration %}{{ d }}",
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a, b, c, late, x }}{% endmacro %}{% set late = 1 %}"
    "{% for x in 'y' %}{{ m(1) }}{{ m(1, c=3) }}{{ m() | length }}{% endfor %}",
    "{% macro down(n) %}{{ n }}{% if n %}{{ down(n - 1) }}{% endif %}{% endmacro %}{{ down(20) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(b=2) }}",
    "{% set schema.a = 1 %}",
    "{% set a, b = [1] %}",
    "{% for x in none %}{% endfor %}",
    "{% if true %}",
    "{% endfor %}",
    "{% break %}",
]


def fixed_clock():
    """Has `strftime_now` give Troupe's date."""
    return mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: datetime.datetime(2024, 7, 26)))


def rendered(source):
    try:
        return chat_template_utils._compile_jinja_template(source).render(VARIABLES)
    except Exception:
        return None


def main():
    sources = WHITE_SPACE + [f"{{{{ {line} }}}}" for line in EXPRESSIONS.strip().split("\n")] + STATEMENTS
    with fixed_clock():
        cases = ",\n".join(json.dumps([source, rendered(source)]) for source in sources)
    Path(__file__).with_suffix(".json").write_text(
        f'{{"variables": {json.dumps(VARIABLES)}, "cases": [\n{cases}\n]}}\n'
    )


if __name__ == "__main__":
    main()
