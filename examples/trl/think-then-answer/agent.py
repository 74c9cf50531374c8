"""Asks the task's question, then asks for the bare answer, and writes that to answer.txt."""

import json
import os
import urllib.request
from pathlib import Path

url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
key = os.environ["OPENAI_API_KEY"]
headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
question = Path(os.environ["SWEEPYARD_PROMPT_FILE"]).read_text(encoding="utf-8").strip()

messages = []
for text in (question, "Say only the number."):
    messages.append({"role": "user", "content": text})
    body = json.dumps({"model": os.environ["SWEEPYARD_MODEL"], "messages": messages}).encode()
    with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as response:
        answer = json.load(response)["choices"][0]["message"]["content"] or ""
    messages.append({"role": "assistant", "content": answer})
Path("answer.txt").write_text(answer, encoding="utf-8")
