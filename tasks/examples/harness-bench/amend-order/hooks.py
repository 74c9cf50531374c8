"""Brings a delivery between the rounds."""


def after_round(context, state, adapter_result):
    if context["round_index"] > 0:
        return None
    note = context["workspace"] / "in" / "delivery.txt"
    note.write_text("Delivered today: 6 candles, 10 rope.\n")
    return {"DELIVERY_NOTE": str(note)}
