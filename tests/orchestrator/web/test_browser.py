import random
import re

from playwright.async_api import expect

from sweepyard.orchestrator.archive.sweeps import Archive
from tests.orchestrator.archive.records import finish
from tests.orchestrator.web.serving import environment, serving
from tests.synthetic_archive import synthetic_attempt, synthetic_plan

expect.set_options(timeout=120_000)


async def walk_from_leaderboard_to_call(tab):
    await tab.get_by_role("link", name="demo", exact=True).click()
    await expect(tab.locator("#leaderboard tbody tr")).to_have_count(4)
    await expect(tab.locator("#frontier circle")).to_have_count(4)
    await tab.locator("#heat_map .heat a").first.click()
    await expect(tab.locator("#trials tbody tr")).to_have_count(30)
    await tab.get_by_role("link", name="task-1 #1").click()
    await expect(tab.locator("#conversation")).to_contain_text("cat part-1.txt")
    await expect(tab.locator("#conversation img")).to_have_js_property("naturalWidth", 1)
    await tab.locator("#conversation").get_by_role("link", name="Call 2").click()
    await expect(tab.locator("#request")).to_contain_text('"tool_call_id": "call-1"')


async def test_the_dashboard_leads_from_leaderboard_to_call(tab, server):
    await tab.goto(server.url)
    await walk_from_leaderboard_to_call(tab)


async def test_a_published_site_does_too_with_no_server(tab, stocked, sweepyard, tmp_path):
    sweepyard("publish", "demo", "-o", tmp_path, env=environment(stocked.home))
    await tab.goto((tmp_path / "index.html").as_uri())
    await expect(tab.locator("header")).to_have_css("position", "sticky")
    await walk_from_leaderboard_to_call(tab)


async def test_filters_keys_and_search_lead_to_addresses_that_can_be_shared(tab, server):
    await tab.goto(f"{server.url}sweeps/demo/trials")
    await tab.locator("select[name=harness]").select_option("harness-1")
    await tab.get_by_role("button", name="Filter").click()
    await tab.wait_for_url("**/trials?harness=harness-1")
    await tab.go_back()
    await expect(tab.locator("select[name=harness]")).to_have_value("")
    await tab.go_forward()
    await tab.get_by_role("button", name="Reward").click()
    await expect(tab.locator("tbody tr").first).to_contain_text("1.000")

    await tab.locator("h1").click()
    for key in ("j", "j", "Enter"):
        await tab.keyboard.press(key)
    await tab.get_by_role("link", name="Side by side").first.click()
    await expect(tab.locator("#conversation_b")).to_contain_text("Done.")
    await tab.keyboard.press("e")
    await expect(tab.locator("#conversation_a .prose", has_text="Part 1 is next.")).to_be_visible()

    await tab.keyboard.press("t")
    await expect(tab.locator("html")).to_have_css("color-scheme", "dark")
    await tab.keyboard.press("/")
    await tab.keyboard.type("NOTHING THERE\n")
    await expect(tab.locator("#transcripts .note")).to_have_text("Searched 123 of 123 transcripts.")
    await expect(tab.locator("#transcripts tbody tr")).to_have_count(3)


async def test_a_running_sweeps_page_keeps_up_by_itself(tab, home):
    archive, plan = Archive.at(str(home / "archive")), synthetic_plan("new", tasks=2)
    with serving(home) as server:
        archive.save_plan(plan)
        await tab.goto(f"{server.url}sweeps/new")
        await expect(tab.locator("#progress")).to_contain_text("0 of 2")
        for trial in plan.trials():
            attempt = synthetic_attempt(plan, trial, random.Random(0))
            archive.save_attempt(attempt)
            archive.commit(trial, attempt)
        await expect(tab.locator("#progress")).to_contain_text("2 of 2")
        await expect(tab.locator("main[data-changing]")).to_have_count(0)
        await tab.close()  # or it could ask for more while the server stops


async def test_a_refresh_keeps_the_readers_place_and_says_when_it_fails(tab, home):
    archive, plan = Archive.at(str(home / "archive")), synthetic_plan("new", harnesses=3, tasks=4)
    archive.save_plan(plan)
    finish(archive, plan, 0, reward=0.5)
    await tab.set_viewport_size({"width": 740, "height": 400})
    with serving(home) as server:
        await tab.goto(f"{server.url}sweeps/new/trials?sort=-reward")
        for key in "jjj":
            await tab.keyboard.press(key)
        await tab.locator("select[name=harness]").select_option("harness-2")
        await tab.locator("input[name=task]").fill("half ty")
        table = tab.locator("#trials .table")
        await table.evaluate("table => { table.scrollLeft = 40; scrollTo(0, 150) }")
        state = """table => [
            table.scrollLeft, scrollY > 0, document.activeElement.name, String(getSelection()),
            document.querySelector(".selected").dataset.key,
            ...[...new FormData(document.querySelector(".filters")).values()],
        ]"""
        before = await table.evaluate(state)
        assert before[:3] + before[5:7] == [40, True, "task", "half ty", "harness-2"]
        finish(archive, plan, 11)
        await expect(tab.locator("tbody tr").first).to_contain_text("task-3 #1")
        assert await table.evaluate(state) == before

        selected = tab.locator(".selected a")
        await selected.focus()
        await selected.evaluate("link => getSelection().selectAllChildren(link)")
        before = await table.evaluate(state)
        finish(archive, plan, 2, reward=2)  # The selected row itself moves to the top.
        await expect(tab.locator("tbody tr").first).to_have_class("selected")
        await expect(selected).to_be_focused()
        assert await table.evaluate(state) == before
        assert before[3] == "task-0 #1"

        await tab.evaluate("() => { fetch = () => Promise.reject(new TypeError()) }")
        await expect(tab.locator("h1")).to_have_attribute(
            "data-stale", re.compile("^not updated since")
        )
        await tab.close()


async def test_lists_keep_their_filter_and_sort_and_a_hit_is_shown(tab, server):
    await tab.goto(f"{server.url}sweeps/demo/grid")
    await tab.locator("[data-key=model] summary").click()
    for model in ("acme/model-0", "acme/model-1"):
        await tab.get_by_label(model).check()
    await tab.locator("select[name=result]").select_option("passed")
    await tab.get_by_role("button", name="Filter").click()
    await tab.get_by_role("link", name="Trials").click()
    await tab.get_by_role("button", name="Cost").click()
    await tab.wait_for_url("**sort=-cost_usd")
    first, second = (await tab.locator("tbody tr a").all_text_contents())[:2]
    await tab.get_by_role("link", name=first).first.click()
    for key, shown in (("]", second), ("u", "acme/model-0 or acme/model-1, result passed")):
        await tab.wait_for_load_state()
        await tab.keyboard.press(key)
        await expect(tab.locator(".heading")).to_contain_text(shown)

    await tab.goto(server.url)
    await tab.get_by_role("button", name="Trials").click()
    await tab.reload()
    await expect(tab.locator("#sweeps tbody tr").first).to_contain_text("120 of 120")

    await tab.goto(f"{server.url}search?q=part 2 is&task=task-7")
    await tab.locator("#transcripts tbody a").first.click()
    await expect(tab.locator(".prose mark")).to_have_text("Part 2 is")
    await expect(tab.locator(".prose mark")).to_be_in_viewport()


async def test_no_page_is_wider_than_a_phone(tab, server, stocked):
    await tab.set_viewport_size({"width": 390, "height": 800})
    trial = f"sweeps/demo/trials/{stocked.demo.trial(0).id}"
    for path in ("", "sweeps/demo", "sweeps/demo/grid", trial, "tasks/starter/fix-typo"):
        await tab.goto(server.url + path)
        assert await tab.evaluate("() => document.documentElement.scrollWidth") == 390, path
