from sweepyard.orchestrator.dialects.dialect import Notes
from sweepyard.orchestrator.dialects.gemini.provider_side import request_from_chat
from sweepyard.orchestrator.spec.model import Model


def test_a_conversation_compacted_to_one_reply_begins_and_ends_with_the_user():
    messages = [{"role": "system", "content": "Work."}, {"role": "assistant", "content": "So far"}]
    model = Model(use="gemini/gemini-3-pro", label="m")
    request = request_from_chat({"messages": messages}, Notes(model, {}, {}))
    assert [each["role"] for each in request["contents"]] == ["user", "model", "user"]
