"""Long C++ names: shortened for people, and whole for programs."""

from xml.etree import ElementTree

import pytest

from forged import Script

LAMBDA = "at::native::bfloat16_copy_kernel_cuda(at::TensorIteratorBase&)::{lambda(float)#1}"
ARGUMENTS = f"{LAMBDA}, std::array<char*, 2ul>"
KERNEL = f"void at::native::vectorized_elementwise_kernel<8, {ARGUMENTS} >(int, {ARGUMENTS})"
SHORT_KERNEL = "vectorized_elementwise_kernel<8, bfloat16_copy_kernel_cuda, array<char*, 2ul>>"
SCOPES = "c10::cuda::CUDACachingAllocator::Native::"
SHORT_FUNCTION = "DeviceCachingAllocator::alloc_block"
FUNCTION = f"{SCOPES}{SHORT_FUNCTION}({SCOPES}(anonymous namespace)::AllocParams&, bool)"


@pytest.fixture
def capture(stage, tmp_path):
    script = Script()
    thread = script.process(10)
    thread.launch(KERNEL, 100, 110, runs=(120, 5000))
    for number in range(1, 5):
        thread.sample(number * 10_000, "main", FUNCTION if number == 1 else "work")
    thread.cover(0, 50_000)
    return script.write(stage, tmp_path / "names.bgt", 50_000)


def test_the_report_shortens_functions_and_keeps_kernels_whole(session, capture):
    text = session.run("report", capture).stdout
    assert KERNEL in text
    assert f" {SHORT_FUNCTION}" in text
    assert SCOPES not in text


def test_the_json_report_keeps_both_whole(session, capture):
    text = session.run("report", "--json", capture).stdout
    assert KERNEL in text
    assert FUNCTION in text


def test_diff_shortens_kernels_unless_asked_for_all(session, capture):
    text = session.run("diff", capture, capture).stdout
    assert f"  {SHORT_KERNEL}\n" in text
    assert "--all" in text
    assert KERNEL in session.run("diff", "--all", capture, capture).stdout


@pytest.mark.parametrize(("depth", "are_whole"), [(3, False), (9, True)])
def test_two_kernels_in_one_table_do_not_read_the_same(session, stage, depth, are_whole):
    script = Script()
    thread = script.process(10)
    names = [
        f"void at::reduce_kernel<{f'at::Op<{scalar}, unsigned int, 4, ' * depth}8{'>' * depth}>()"
        for scalar in ("float", "c10::BFloat16")
    ]
    for number, name in enumerate([*names, KERNEL], 1):
        thread.launch(name, 100 * number, 100 * number + 10, runs=(1000 * number, 1001 * number))
    capture = script.write(stage, session.folder / "twins.bgt", 5000)
    text = session.run("diff", capture, capture).stdout
    shown = {line.split("  ")[-1] for line in text.splitlines() if "reduce_kernel" in line}
    assert len(shown) == 2
    assert (shown == set(names)) == are_whole
    assert f"  {SHORT_KERNEL}\n" in text


def test_view_shortens_a_kernel_to_its_room(session, capture):
    assert f" {SHORT_KERNEL}\n" in session.run("view", "--depth", "gpu-work", capture).stdout


def test_a_flame_graph_shortens_a_label_but_not_its_title(session, capture, tmp_path):
    session.run("export", capture, "-o", tmp_path / "cpu.svg")
    picture = ElementTree.parse(tmp_path / "cpu.svg")
    assert SHORT_FUNCTION in [label.text for label in picture.findall(".//{*}text")]
    assert any(FUNCTION in title.text for title in picture.findall(".//{*}title"))
