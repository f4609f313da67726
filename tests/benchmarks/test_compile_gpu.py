import pytest

import s3_jax
from benchmarks.compile_gpu import PROGRAM_NAMES, lower_programs
from benchmarks.hlo_summary import summarize_hlo
from s3_jax.config.schema import validate_config

HLO_TEXT = """HloModule example

%fused_convolution (x: bf16[2,4,4,8], kernel: bf16[8,1,1,8]) -> bf16[2,4,4,8] {
  %x = bf16[2,4,4,8]{3,2,1,0} parameter(0)
  %kernel = bf16[8,1,1,8]{3,2,1,0} parameter(1)
  ROOT %conv = bf16[2,4,4,8]{3,2,1,0} convolution(%x, %kernel), window={size=1x1}
}

%body (carry: f32[10]) -> f32[10] {
  %carry = f32[10]{0} parameter(0)
  ROOT %sort.1 = f32[10]{0} sort(%carry), dimensions={0}
}

ENTRY %main (a: bf16[2,4,4,8], b: bf16[8,1,1,8], c: f32[10]) -> f32[10] {
  %a = bf16[2,4,4,8]{3,2,1,0} parameter(0)
  %b = bf16[8,1,1,8]{3,2,1,0} parameter(1)
  %c = f32[10]{0} parameter(2)
  %fusion.1 = bf16[2,4,4,8]{3,2,1,0} fusion(%a, %b), kind=kCustom, calls=%fused_convolution
  %bitcast = bf16[256]{0} bitcast(%fusion.1)
  %compare = pred[10]{0} compare(%c, %c), direction=EQ
  %start = (f32[10]{0}, f32[10]{0}) all-reduce-start(%c), channel_id=1
  %done = f32[10]{0} all-reduce-done(%start)
  ROOT %while = f32[10]{0} while(%done), condition=%condition, body=%body
}
"""


def test_summary_counts_kernels_bytes_loops_and_collectives():
    summary = summarize_hlo(HLO_TEXT)
    assert {kind: tuple(each.values()) for kind, each in summary["kernels"].items()} == {
        "convolution": (1, 512 + 128 + 512),
        "collective": (2, 120 + 120),
        "while": (1, 80),
        "compare": (1, 50),
    }
    assert (summary["launch_count"], summary["operand_bytes"]) == (5, 1152 + 240 + 80 + 50)
    assert [body["launch_count"] for body in summary["loop_bodies"]] == [1]
    assert summary["collectives"] == {
        "all-reduce": {"count": 1, "result_bytes": 40, "types": ["f32"]}
    }
    assert (summary["convolution_input_types"], summary["sorts"]) == ({"bf16": 1}, ["f32[10]{0}"])


@pytest.mark.parametrize(
    ("name", "step_images"), [("cifar100", "50000x32x32x3"), ("webvision", "128x256x256x3")]
)
def test_programs_are_lowered_at_the_published_size_without_data(four_devices, name, step_images):
    config = validate_config(
        s3_jax.get_config(name, {"model.encoder": "small_convnet", "model.width": 2})
    )
    programs = dict(lower_programs(config, four_devices))
    assert tuple(programs) == PROGRAM_NAMES
    assert f"tensor<{step_images}xui8>" in programs["step"].as_text()
