from pathlib import Path

EXPECTED = """\
The library closes at six on Friday.
Members who reserved a book will receive it on Monday.
Keep your receipt until the book is back on its shelf.
"""

text = Path("/workspace/notice.txt").read_text()
assert text.rstrip() == EXPECTED.rstrip(), text
