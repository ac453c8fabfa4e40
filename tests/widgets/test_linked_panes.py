"""One selection and one cursor, through code, graph, memory, time and kernels. And that all of it can be read."""

import pytest

import tinygrad_edu as te
from viewing import LSTM, RUN, SCALARS, STEP, TRANSFORMER, U_NET, expect, find, keys, pick, position, press, view_from

# Texts that are too small, and parts that reach out of the workbench.
FLAWS = """bench => {
    const frame = bench.getBoundingClientRect();
    const hasText = each => [...each.childNodes].some(node => node.nodeType === 3 && node.data.trim());
    const scale = ({ a = 1, b = 0 } = {}) => Math.hypot(a, b);
    const size = each => parseFloat(getComputedStyle(each).fontSize) * scale(each.getScreenCTM?.());
    const isSmall = each => hasText(each) && each.checkVisibility() && size(each) < 11.99;
    const isOutside = each => {
        const { left, right, top, bottom, width } = each.getBoundingClientRect();
        return width && (left < frame.left || right > frame.right + 1 || top < frame.top || bottom > frame.bottom + 1);
    };
    const parts = bench.querySelectorAll(".card, .bar > *, .tools > *, .timebar button, .legend > *, .switch");
    const cut = [...bench.querySelectorAll(".card, .detail")].filter(each => each.scrollWidth > each.clientWidth + 1);
    const placeOf = css => bench.querySelector(css)?.getBoundingClientRect();
    const [card, box] = [placeOf(".card:not([hidden])"), placeOf(".box.chosen")];
    if (card && box && card.left < box.right && box.left < card.right && card.top < box.bottom && box.top < card.bottom)
        return ["The card hides its box."];
    return [...[...bench.querySelectorAll("*")].filter(isSmall), ...[...parts].filter(isOutside), ...cut]
        .map(each => each.outerHTML.slice(0, 200));
}"""


def test_a_line_leads_to_its_node_its_bytes_its_kernel_its_time_and_its_tiling(live):
    bench = live(RUN)
    bench.locator(".line", has_text="hidden = model[1]").click()
    expect(bench.locator(".box.chosen").last).to_contain_text("Tanh", ignore_case=True)
    bench.get_by_role("button", name="Saved for backward").click()
    expect(bench.locator(".about")).to_contain_text("24 kB, 30 × 200roleactivationalivesaved for backward by tanh")
    expect(bench.locator(".pane .legend")).to_contain_text("optimizer state 67.2 kB")
    press(bench, "Timeline", "tab")
    expect(bench.locator(".row.chosen").first).to_contain_text("tanh")
    bench.locator(".row", has_text="linear").first.click()
    expect(bench.locator(".line.main mark")).to_have_text("model[0](x)")
    press(bench, "Kernel", "tab")
    bench.locator(".row", has_text="matmul").click()
    expect(bench.locator(".about")).to_contain_text("480,000 FLOPs")
    press(bench, "Show its tiling")
    expect(bench.locator(".tiling")).to_contain_text("30 × 200 × 40")


def test_a_compiled_step_shows_its_passes_and_the_whole_source_of_a_kernel(show):
    bench = show(
        STEP + "fast = te.compile(step)\nfor _ in range(3):\n    fast(te.ones(300, 40))\nview = te.explore(fast)"
    )
    press(bench, "Memory", "tab")
    at_peak = position(bench)
    bench.locator(".row", has_text="tanh").filter(has_not_text="gradient").click()
    expect(bench.locator(".line.main")).to_contain_text("hidden = model[1]")
    assert position(bench) == at_peak
    keys(bench, "Home")
    expect(bench.locator(".row", has_text="gradient of")).to_have_count(0)
    find(bench, "matmul + add + tanh")
    press(bench, "Kernel", "tab")
    for words in ("tanh", "matmul"):
        expect(bench.locator("pre.source")).to_contain_text(words)
    press(bench, "Graph", "tab")
    pick(bench, "Pass", "as")
    expect(bench.locator(".box", has_text="matmul + add")).to_have_count(0)
    expect(bench.locator(".box", has_text="tanh")).not_to_have_count(0)


def test_no_list_of_buffers_is_cut_and_a_small_one_can_be_zoomed_in_on(saved):
    with te.Pool() as pool:
        kept = [te.ones(10**6), *(te.ones(500 - size) for size in range(499))]
    bench = saved(te.explore(pool))
    expect(bench.locator(".about")).to_contain_text(f"{len(kept)} buffers")
    bench.locator(".list").hover()
    bench.page.mouse.wheel(0, 10**5)
    bench.locator(".row").filter(has=bench.page.get_by_text("8 bytes", exact=True)).click()
    keys(bench, *"+" * 19)
    assert bench.locator(".buffer.chosen").bounding_box()["height"] > 50


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize(
    "code",
    [SCALARS, U_NET, LSTM, TRANSFORMER + "view = te.explore(model, tokens)", RUN],
    ids=["scalars", "u-net", "lstm", "gpt", "run"],
)
def test_no_text_is_under_12_px_and_no_part_is_clipped(saved, tmp_path, code, theme):
    bench = saved(view_from(code, tmp_path))
    bench.page.emulate_media(color_scheme=theme)
    for key in ("ArrowLeft", "ArrowRight", "ArrowRight", "ArrowDown", "End"):
        keys(bench, key)
        for tab in bench.get_by_role("tab").all()[::-1]:
            tab.click()
            assert not bench.evaluate(FLAWS), (key, tab.inner_text())
