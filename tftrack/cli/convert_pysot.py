"""Converts a pysot SiamRPN++ checkpoint (siamrpn_r50_l234_dwxcorr) to a model directory.

  python -m tftrack.cli.convert_pysot model.pth --output=models/siamrpnpp

Only tensors are read: PyTorch is not needed, and no code in the file is executed.
"""

from pathlib import Path

from absl import flags

from tftrack.atomic import create_directory_atomically
from tftrack.cli.program import parse_settings, run_program
from tftrack.cli.tensorflow_setup import load_keras
from tftrack.errors import InputError

_OUTPUT = flags.DEFINE_string("output", None, "The model directory to write. It must be new or empty.")
_SET = flags.DEFINE_multi_string("set", [], "name=value: a tracking setting to store, such as window_influence=0.5.")


def main(argv: list[str]) -> None:
    if len(argv) != 2 or not _OUTPUT.value:
        raise InputError(f"expected one checkpoint and --output=DIRECTORY, got {argv[1:]} and --output={_OUTPUT.value}")
    output, tracking = Path(_OUTPUT.value).expanduser(), parse_settings(_SET.value)
    with create_directory_atomically(output) as directory:
        load_keras()  # Takes seconds, so it follows the argument checks.
        from tftrack.models.siamese.pysot import convert_state_dict
        from tftrack.models.siamese.torch_checkpoint import read_tensors

        convert_state_dict(read_tensors(Path(argv[1]).expanduser()), tracking=tracking).save_to_preset(directory)
    print(f"Saved the model. Track with it: tftrack-track VIDEO --box=x,y,w,h --model={output}")


if __name__ == "__main__":
    run_program(main)
