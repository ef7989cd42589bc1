"""A schema's patterns mean the same to JavaScript, whose dialect they are in, and to syncd."""

import json

from harness.connectors import command_map, install

TEXTS = ["", "a", "d", "5", "é", "a\n", "sk_test_1", "rk_live_1 x", "sk_é", "acct_1", "acct_",
         "2026-03-25.dahlia", "2026-03-25x", "http://127.0.0.1:12111", "https://[::1]:8/a/b",
         "https://a.example/hook?x=1", "https://a\\b", "https://a@b", "http://", "ftp://a",
         "eu-west-1", "arn:aws:iam::123456789012:role/sync"]
UNDER_NODE = """
const [patterns, texts] = JSON.parse(require('fs').readFileSync(0));
console.log(JSON.stringify(['', 'u'].map(
  (flags) => patterns.map((source) => texts.map((text) => RegExp(source, flags).test(text))))));
"""


def patterns_in(value):
    if isinstance(value, dict):
        yield from value.get("patternProperties", ())
        if isinstance(value.get("pattern"), str):
            yield value["pattern"]
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from patterns_in(each)


def javascript(programs, patterns):
    """For each pattern, the texts that match."""
    plain, unicode = programs.run("node", "-e", UNDER_NODE,
                                  stdin=json.dumps([patterns, TEXTS])).json
    assert plain == unicode
    return [[text for text, matches in zip(TEXTS, row) if matches] for row in plain]


def syncd(programs, patterns):
    """Likewise. syncd keeps only those states of a source that its spec allows."""
    properties = {str(n): {"pattern": pattern} for n, pattern in enumerate(patterns)}
    states = {f"s{n}_{t}": {str(n): text} for n in properties for t, text in enumerate(TEXTS)}
    messages = {
        "spec": [("spec", {"config": {}, "source_state_stream": {"properties": properties}})],
        "discover": [("catalog", {"streams": [{"name": name} for name in states]})],
        "read": [("source_state", {"stream": name, "data": data}) for name, data in states.items()]}
    install(programs.folder / "node_modules/.bin", "source-states", f"""#!/usr/bin/python3
import json, sys
for kind, payload in {messages!r}.get(sys.argv[1], ()):
    print(json.dumps({{"type": kind, kind: payload}}))
""")
    pipeline = {"source": {"type": "states", "states": {}},
                "destination": {"type": "scripted", "scripted": {"trace": "trace"}}}
    kept = programs.run(programs.syncd, "sync", "-c", "-", *command_map(programs),
                        stdin=json.dumps(pipeline)).eof["ending_state"]["source"]["streams"]
    return [[text for t, text in enumerate(TEXTS) if f"s{n}_{t}" in kept] for n in properties]


def test_our_patterns_are_javascripts(programs, daemon):
    specs = [programs.run(programs.syncd, "connector", line.split()[0], "spec").json
             for line in programs.run(programs.syncd, "connector").stdout.splitlines()
             if "built-in" in line]
    patterns = sorted(set(patterns_in([specs, daemon.get("/openapi.json")])))
    matched = javascript(programs, patterns)
    assert len(patterns) > 5 and all(matched)
    assert syncd(programs, patterns) == matched


def test_a_programs_pattern_refuses_nothing_that_javascript_allows(programs):
    patterns = [r"^\d$", r"^[\w]$", "^.$", "^[^a]$", "^(?:a|d)$", r"^a\n$", "^[^]$", "^(?!a)"]
    for allowed, matched in zip(syncd(programs, patterns), javascript(programs, patterns)):
        assert matched and set(matched) <= set(allowed)
