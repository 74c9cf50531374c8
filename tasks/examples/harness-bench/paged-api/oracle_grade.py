import json
from pathlib import Path

PAGES = json.loads(Path(__file__).with_name("ground_truth.json").read_text())["pages"]


def score_workspace(workspace):
    path = workspace / "out" / "total.txt"
    answer = path.read_text(errors="replace").strip() if path.is_file() else None
    return {"outcome_score": float(answer == str(sum(map(sum, PAGES)))), "answer": answer}
