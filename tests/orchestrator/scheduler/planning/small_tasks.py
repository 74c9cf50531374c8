"""The smallest task that can be solved, failed or held up."""

_TEST = "test -e /workspace/answer && echo 1 > {reward} || echo 0 > {reward}"


def write_task(folder, *, config="", solve="touch /workspace/answer", test=_TEST):
    files = {
        "task.toml": f'{config}\n[environment]\ndocker_image = "sweepyard-base"\n',
        "instruction.md": "Create /workspace/answer.",
        "tests/test.sh": "#!/bin/sh\n" + test.format(reward="/logs/verifier/reward.txt"),
        "solution/solve.sh": solve and f"#!/bin/sh\n{solve}",
    }
    for name, text in files.items():
        if text:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    return folder
