import json

import pytest
from mcp import Client


async def text_of(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_lists_and_reads(server, stocked, mode):
    trial = stocked.demo.trial(0).id
    readings = {
        "list_sweeps": ({}, "[demo](/sweeps/demo.md)"),
        "get_report": ({"sweeps": ["demo", "awkward.md"], "by": "harness"}, "## Comparisons"),
        "compare": ({"base": "demo:harness-0", "new": "demo:harness-1"}, "- Verdict: "),
        "list_trials": ({"sweep": "demo", "task": "task-0"}, trial),
        "get_failures": ({"sweep": "demo", "harness": "harness-0"}, "shows no plain cause"),
        "get_annotations": ({"sweep": "awkward.md"}, "model-labelled by"),
        "get_trial": ({"sweep": "demo", "trial": trial}, "cat part-2.txt"),
        "list_tasks": ({"taskset": "made-up"}, "task-14"),
        "get_task": ({"taskset": "made-up", "task": "task-0"}, "Write answer.txt."),
        "list_harnesses": ({}, "harness-1"),
        "get_harness": ({"harness": "harness-1"}, "acme/model-1"),
        "search": ({"words": "part 2 is", "sweep": "demo"}, "Part 2 is next."),
        "read_page": ({"link": "/fleet.md"}, "No worker is alive."),
    }
    async with Client(f"{server.url}mcp", mode=mode) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools if tool.annotations.read_only_hint} == set(readings)
        for tool, (arguments, expected) in readings.items():
            assert expected in await text_of(client, tool, **arguments)
        [index] = (await client.list_resources()).resources
        assert "## Sweeps" in (await client.read_resource(index.uri)).contents[0].text


async def test_a_page_can_be_read_as_json_or_from_an_offset(server):
    async with Client(f"{server.url}mcp") as client:
        whole = await text_of(client, "read_page", link="/sweeps/demo.json")
        assert len(json.loads(whole)["leaderboard"]) == 4
        assert await text_of(client, "read_page", link="/sweeps/demo.json", offset=9) == whole[9:]


async def test_a_wrong_name_is_an_error_that_helps(server):
    async with Client(f"{server.url}mcp") as client:
        result = await client.call_tool("get_report", {"sweeps": ["dmeo"]})
    assert result.is_error
    assert "Did you mean 'demo'?" in result.content[0].text
