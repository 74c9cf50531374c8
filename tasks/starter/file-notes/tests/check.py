from pathlib import Path

workspace = Path("/workspace")
notes = {
    str(path.relative_to(workspace)): path.read_text()
    for folder in ("inbox", "archive")
    for path in (workspace / folder).rglob("*")
    if path.is_file()
}
assert notes == {
    "archive/2023/2022-taxes.txt": "Date: 2023-04-20\nFiled at last.\n",
    "archive/2023/garden.txt": "Date: 2023-11-02\nPlant the garlic.\n",
    "archive/2024/call-with-bank.txt": "Date: 2024-03-14\nAsk about the fee.\n",
    "inbox/ideas.txt": "A kite that folds.\n",
}, notes
