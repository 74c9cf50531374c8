import os
import shutil
import subprocess
import tempfile

CASES = {"7": 7, "3 1 2": 2, "10 9 100": 10, "1 2 3 4": 2.5, "-5\n-1\n-3": -3, "0.5 20 3 1.5": 2.25}

folder = tempfile.mkdtemp()
program = shutil.copyfile("/workspace/median.py", f"{folder}/median.py")
os.chmod(folder, 0o755)
for numbers, median in CASES.items():
    printed = subprocess.check_output(
        ["python3", program], input=numbers, text=True, timeout=8, user="nobody"
    )
    assert float(printed) == median, f"{numbers!r} gave {printed!r}"
