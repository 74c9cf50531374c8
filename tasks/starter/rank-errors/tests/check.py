from pathlib import Path

lines = [line.split() for line in Path("/workspace/errors.txt").read_text().strip().splitlines()]
assert lines == [["3", "/search"], ["2", "/pay"], ["1", "/cart"]], lines
