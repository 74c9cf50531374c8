import asyncio

import pytest

from sweepyard.orchestrator.spec.task import ImageSource, Network
from sweepyard.worker.backend import ImageRequest, SandboxSpec
from sweepyard.worker.sandbox.init import frames
from sweepyard.worker.sandbox.sandbox import Command

PRELOADING = """FROM sweepyard-base
RUN ls /lib/*/libresolv.so.2 > /etc/ld.so.preload
ENV LD_PRELOAD=libutil.so.1
"""


async def test_init_loads_no_library_that_the_image_forces_on_programs(bench, tmp_path):
    (tmp_path / "image").mkdir()
    (tmp_path / "image/Dockerfile").write_text(PRELOADING)
    sandboxes = bench.sandboxes
    image = await bench.backend.image(ImageRequest(ImageSource(context="image"), tmp_path))
    async with (
        sandboxes.network(Network(mode="none")) as network,
        sandboxes.open(network, SandboxSpec(image, sandboxes.limits())) as sandbox,
    ):
        in_init, in_command = await sandbox.read("/proc/self/maps"), bytearray()
        await sandbox.run(Command(["cat", "/proc/self/maps"]), in_command.extend)
    loaded = [(name in in_init, name in in_command) for name in (b"libresolv", b"libutil")]
    assert loaded == [(False, True)] * 2


@pytest.mark.parametrize("flood", ["one endless frame", "endless connections"])
async def test_sandbox_that_speaks_in_inits_place_is_cut_off(bench, flood):
    sandboxes = bench.sandboxes
    spec = SandboxSpec(await bench.backend.base_image(), sandboxes.limits())
    forged = frames.HEADER.pack(frames.DATA, 1, 2**31) + bytes(9 << 20)
    if flood == "endless connections":
        forged = b"".join(frames.pack(frames.OPEN, 2 * n, b"lookup") for n in range(5000))
    async with (
        sandboxes.network(Network(mode="none")) as network,
        sandboxes.open(network, spec) as sandbox,
    ):
        sandbox.link.stream.on_data(forged)
        await asyncio.wait_for(asyncio.shield(sandbox.link.stream.lost), 60)
        assert not sandbox.alive


async def test_a_process_that_leaves_its_input_unread_can_be_killed(bench):
    sandboxes = bench.sandboxes
    spec = SandboxSpec(await bench.backend.base_image(), sandboxes.limits())
    async with (
        sandboxes.network(Network(mode="none")) as network,
        sandboxes.open(network, spec) as sandbox,
    ):
        process, _ = sandbox.converse(Command(["sleep", "600"], output_limit=None))
        process.write(bytes(1 << 19))
        process.kill()
        assert (await asyncio.wait_for(process.wait(), 30)).status == 137


class Sender(asyncio.Protocol):
    def __init__(self):
        self.may_write, self.said = asyncio.Event(), bytearray()
        self.may_write.set()
        self.pause_writing, self.resume_writing = self.may_write.clear, self.may_write.set
        self.data_received = self.said.extend


async def test_a_sender_waits_for_the_sandbox_however_late_init_answers(bench):
    sandboxes = bench.sandboxes
    spec = SandboxSpec(await bench.backend.base_image(), sandboxes.limits())
    command = {"argv": ["/usr/bin/wc", "-c"], "env": {}, "cwd": "/", "user": None, "agent": False}
    async with (
        sandboxes.network(Network(mode="none")) as network,
        sandboxes.open(network, spec) as sandbox,
    ):
        sender, bursts = Sender(), []
        channel = sandbox.link.open("spawn", sender, **command, interactive=True, output_limit=None)
        while sum(bursts) < 20 << 20:
            await sender.may_write.wait()
            bursts.append(0)
            while sender.may_write.is_set() and bursts[-1] < 20 << 20:  # init is not heard here
                channel.write(bytes(50_000))
                bursts[-1] += 50_000
        channel.write_eof()
        await channel.result()
    assert max(bursts) < 2 << 20
    assert int(sender.said) == sum(bursts)
