import os
import shutil
import subprocess

VALID = {"45s": "45", "2h5s": "7205", "1d1h1m1s": "90061", "0m": "0", "100m": "6000"}
INVALID = ["12", "m", "30m1h", "1h1h", "1h 30m", "1.5h", "-2s", "3w"]
CASES = VALID | dict.fromkeys(INVALID, "invalid")

program = shutil.copy("/workspace/seconds.js", "/tmp/seconds-under-test.js")
os.chmod(program, 0o644)
printed = subprocess.check_output(
    ["node", program], input="\n".join(CASES) + "\n", text=True, timeout=30, user="nobody"
)
assert printed.split() == list(CASES.values()), printed
