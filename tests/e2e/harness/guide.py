"""Runs the examples of a page of the manual, as its reader would, against the fake Stripe.

    guide = new_guide("docs/query.md", {"cus_123": customer})   # words to swap in the examples
    rows, = guide.run("Joins")      # runs the blocks under a heading, and gives each one's result
    guide.skip("BigQuery")          # a heading whose examples cannot run here
    guide.finish()                  # runs all that is left

| Block | What is done with it |
| sh | Run by `bash -e`. Its exports last. `syncd serve` stays running, as `guide.daemon` |
| sql | Run in the database of $POSTGRES_URL, which is `guide.copy`. The result is its rows |
| json, yaml | Saved, if the paragraph before it names a file, such as `billing.yaml` |
| text | Right after a command or a query: lines that it prints, in order. `...` matches any text |
"""

import json
import re
from dataclasses import dataclass

import yaml

from .connectors import install
from .destinations import Postgres, PostgresServer
from .processes import ROOT

KEY = "rk_live_..."
CALLS_STRIPE = {"syncd": ["sync", "verify", "check", "doctor"], "syncctl": ["pipeline create"]}


@dataclass
class Block:
    heading: str
    language: str
    text: str
    file: str | None
    prints: str = ""


def blocks_of(page):
    blocks, heading = [], ""
    parts = re.split(r"^( *)```(\w*)\n(.*?)^ *```$", page, flags=re.S | re.M)
    for prose, indent, language, text in zip(*[iter(parts)] * 4):
        heading = [heading, *re.findall(r"^#+ (.+)", prose, re.M)][-1]
        text = re.sub(f"^{indent}", "", text, flags=re.M)
        files = re.findall(r"`([\w/-]+\.(?:json|yaml))`", prose.strip().split("\n\n")[-1])
        if language == "text" and blocks and not prose.strip():
            blocks[-1].prints = text
        elif language in ("sh", "sql") or (language in ("json", "yaml") and files):
            blocks.append(Block(heading, language, text, files[-1] if files else None))
    return blocks


def assert_prints(expected, printed):
    """Spaces and the bars between columns do not count."""
    def words(line):
        return " ".join(line.replace("|", " ").split())

    lines = map(words, printed.splitlines())
    for line in map(words, expected.splitlines()):
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert any(re.fullmatch(pattern, each) for each in lines), f"no {line!r} in:\n{printed}"


class Guide:
    def __init__(self, page, swaps, programs, stripe, daemon, url):
        self.daemon, self.copy = daemon, Postgres(PostgresServer(url, None), "stripe")
        self.swaps = dict(swaps)
        self._blocks = blocks_of((ROOT / page).read_text())
        self._programs, self._stripe, self._url = programs, stripe, url
        self._exports = programs.file("exports", "")
        stripe.add_key(KEY)
        for name, commands in CALLS_STRIPE.items():
            patterns = "|".join(f'"{command} "*' for command in commands)
            install(programs.folder / "bin", name, f"""#!/bin/sh
                case "$* " in
                *" --config "*|*" -f "*) ;;
                {patterns}) set -- "$@" --stripe-base-url {stripe.url}
                esac
                exec {getattr(programs, name)} "$@"\n""")
        # With the fake as its proxy, an example that escapes those wrappers cannot reach Stripe.
        programs.env.update(PATH=f"{programs.folder}/bin:{programs.env['PATH']}", RATE_LIMIT="1000",
                            SYNCD_SOCKET=str(daemon.socket), https_proxy=stripe.url,
                            STRIPE_API_KEY=KEY, POSTGRES_URL=url)

    def run(self, *headings):
        return self._run_all(self._take(headings))

    def skip(self, *headings):
        self._take(headings)

    def finish(self):
        blocks, self._blocks = self._blocks, []
        return self._run_all(blocks)

    def shell(self, text):
        """Runs commands in the reader's shell, and gives what they print."""
        script = f". {self._exports}\n{text}\nexport -p >{self._exports}"
        return self._programs.run("bash", "-eo", "pipefail", "-c", script).stdout

    def close(self):
        self.copy.disconnect()

    def _take(self, headings):
        taken = [block for block in self._blocks if block.heading in headings]
        assert {block.heading for block in taken} == set(headings), "a heading has no examples"
        self._blocks = [block for block in self._blocks if block.heading not in headings]
        return taken

    def _run_all(self, blocks):
        return [result for result in map(self._run, blocks) if result is not None]

    def _run(self, block):
        text = re.sub(r"postgres://[^'\"\s]*", self._url, block.text)
        for word, replacement in self.swaps.items():
            text = text.replace(word, str(replacement))
        if block.language == "sql":
            rows = self.copy.query(text)
            assert_prints(block.prints, "\n".join(
                " ".join(str(value) for value in row if value is not None) for row in rows))
            return rows
        if block.language != "sh":
            return self._save(block.file, list(yaml.safe_load_all(text)))
        if text.startswith("syncd serve"):
            script = f". {self._exports}\nexec {text}"
            self.daemon.process = self._programs.start("bash", "-c", script)
            self.daemon.await_health()
            return None
        printed = self.shell(text)
        assert_prints(block.prints, printed)
        return printed

    def _save(self, name, documents):
        for document in documents:
            if "stripe" in document.get("source", {}):
                document["source"]["stripe"]["base_url"] = self._stripe.url
        (self._programs.folder / name).parent.mkdir(parents=True, exist_ok=True)
        self._programs.file(name, "\n---\n".join(json.dumps(each, default=str)
                                                 for each in documents))
