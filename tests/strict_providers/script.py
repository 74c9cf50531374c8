"""The model behind every stand-in: it prints text until the harness compacts, then answers."""

import itertools
import json
import re
from dataclasses import dataclass, field

# Such words take four bytes a token, by a harness's own count as by ours.
_WORDS = "the cat sat on the mat and the dog ran off to the red hut " * 4
_PATCH = "*** Begin Patch\n*** Add File: answer\n+0\n*** End Patch\n"
_FAILED_EDITS = 3
_CALLS_A_TURN, _BYTES_A_CALL = 3, 8000
_TURNS_AFTER_COMPACTING = 2
_SHELL = re.compile(r"bash|shell|terminal|exec|command", re.IGNORECASE)
_ASKS_FOR_A_SUMMARY = re.compile(r"summar|compact|checkpoint|snapshot", re.IGNORECASE)
_HANDS_OVER = re.compile(r"about to hand off|picking up work|has a few questions")
_LAST_COMMAND = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_PROGRESS = "So far, text has been printed. The answer is yet to be written."
_SUMMARY = (
    "<summary><state_snapshot>\n## Goal\nWrite 0 to the file answer.\n## Progress\n"
    f"{_PROGRESS}\n</state_snapshot></summary>"
)


@dataclass
class Turn:
    text: str
    calls: list = field(default_factory=list)
    """Each is a tool's name and its arguments."""
    thought: str = "The next step is plain."


class Script:
    """Prints up to `tokens` tokens in all, and fewer if the harness compacts."""

    def __init__(self, tokens, *, first_round=None):
        """With `first_round`, it ends a round once it has printed that many tokens."""
        self._turns_left = _turns(tokens)
        self._pause_at = first_round and self._turns_left - _turns(first_round)
        self._numbers = itertools.count(1)
        self._awaited = []
        self._largest = 0
        self._answered = False
        self.compacted = False
        self.lost_calls = 0

    def turn(self, tools, blocks, last_words):
        """`tools` maps names to schemas. `last_words` is the user's text that ends the prompt."""
        shells = [name for name in tools if _SHELL.search(name) and _command_key(tools[name])]
        prompt = "".join(block.text for block in blocks)
        if not tools and ("file listing" in prompt or "SEARCH/REPLACE block" in prompt):
            return self._edit(by_diff="SEARCH/REPLACE block" in prompt)
        if not tools and ("keystrokes" in prompt or _HANDS_OVER.search(last_words)):
            return self._type(prompt, last_words)
        asks = _ASKS_FOR_A_SUMMARY.search(last_words) and _PROGRESS not in last_words
        grew = len(prompt) > self._largest and self._awaited
        if self._largest and asks and (not shells or grew):
            self._note_compaction()
            return Turn(_SUMMARY)
        if not shells:
            return Turn("Done.")
        if len(prompt) < self._largest * 0.9:
            self._note_compaction()
        self._largest = max(self._largest, len(prompt))
        self.lost_calls += sum(f"{n} {_WORDS[:7]}" not in prompt for n in self._awaited)
        return self._work(tools, min(shells, key=len), ends_by_command=_LAST_COMMAND in prompt)

    def _note_compaction(self):
        self.compacted, self._awaited = True, []
        self._turns_left = min(self._turns_left, _TURNS_AFTER_COMPACTING)

    def _work(self, tools, shell, *, ends_by_command):
        self._awaited, commands = [], [_LAST_COMMAND] * ends_by_command
        if self._pause_at == self._turns_left:
            self._pause_at = None
        elif self._turns_left:
            self._turns_left -= 1
            self._awaited = [f"n{n}" for n in itertools.islice(self._numbers, _CALLS_A_TURN)]
            commands = [f"yes '{n} {_WORDS}' | head -c {_BYTES_A_CALL}" for n in self._awaited]
        elif not self._answered:
            self._answered, commands = True, ["echo 0 > answer"]
            if "input" in tools.get("apply_patch", {}).get("properties", ()):
                return Turn("", [("apply_patch", {"input": _PATCH})])
        if not commands:
            return Turn("Done.", [("finish", {"message": "Done."})] * ("finish" in tools))
        return Turn("", [(shell, _arguments(tools[shell], command)) for command in commands])

    def _type(self, prompt, last_words):
        """For Terminus, which has no tools, and shows only 10,000 bytes of a turn's output."""
        if _HANDS_OVER.search(last_words):
            self._note_compaction()
            return Turn(_SUMMARY)
        self.lost_calls += sum(f"{n} {_WORDS[:7]}" not in prompt for n in self._awaited[:1])
        shell = {"sh": {"properties": {"command": {}}}}
        calls = self._work(shell, "sh", ends_by_command=False).calls[:1]
        commands = [{"keystrokes": f"{each['command']}\n", "duration": 0.5} for _, each in calls]
        reply = {"analysis": "", "plan": "", "commands": commands, "task_complete": not commands}
        return Turn(json.dumps(reply))

    def _edit(self, *, by_diff):
        """For aider, which has no tools. It asks again after an edit that names no file."""
        edit = "<<<<<<< SEARCH\n=======\n0\n>>>>>>> REPLACE" if by_diff else "0"
        if next(self._numbers) > _FAILED_EDITS:
            return Turn(f"answer\n```\n{edit}\n```")
        return Turn(f"```\n{edit[:15]}\n```")


def _turns(tokens):
    return tokens * 4 // (_CALLS_A_TURN * _BYTES_A_CALL)


def _command_key(schema):
    properties = schema.get("properties", {})
    return next((key for key in ("command", "cmd", "commands", "input") if key in properties), None)


def _arguments(schema, command):
    key, properties = _command_key(schema), schema["properties"]
    if key == "input":  # Codex gives OpenAI's own models a tool that runs JavaScript.
        return {key: f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"}
    fillers = {
        name: properties[name].get("enum", ["Print some text"])[0]
        for name in schema.get("required", ())
    }
    return fillers | {key: [command] if properties[key].get("type") == "array" else command}
