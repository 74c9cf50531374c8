import os
import shutil
import subprocess
import tempfile

VALID = {"45s": "45", "2h5s": "7205", "1d1h1m1s": "90061", "0m": "0", "100m": "6000"}
INVALID = ["12", "m", "30m1h", "1h1h", "1h 30m", "1.5h", "-2s", "3w"]
CASES = VALID | dict.fromkeys(INVALID, "invalid")

folder = tempfile.mkdtemp()
program = shutil.copyfile("/workspace/seconds.js", f"{folder}/seconds.js")
os.chmod(folder, 0o755)
printed = subprocess.check_output(
    ["node", program], input="\n".join(CASES) + "\n", text=True, timeout=30, user="nobody"
)
assert printed.split() == list(CASES.values()), printed
