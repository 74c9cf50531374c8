import json
from pathlib import Path

EXPECTED = json.loads(Path(__file__).with_name("ground_truth.json").read_text())


def score_workspace(workspace):
    try:
        order = json.loads((workspace / "out" / "order.json").read_text())
    except (OSError, ValueError) as error:
        return {"outcome_score": 0.0, "error": str(error)}
    return {"outcome_score": float(order == EXPECTED), "order": order}
