"""Runs the main job with the jitsvc that is named, in the current folder, and checks the result."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

MANIFEST = "[plugin]\nkind = pixel\ndescription = Adds a quarter.\n"
SOURCE = """
__device__ float4 lift(float4 p)
{
    return make_float4(p.x + 0.25f, p.y + 0.25f, p.z + 0.25f, p.w);
}
"""


def main(jitsvc: str) -> None:
    for folder in ["scans", "my-plugins"]:
        Path(folder).mkdir()
    Path("my-plugins/lift.ini").write_text(MANIFEST)
    Path("my-plugins/lift.cu").write_text(SOURCE)
    scan = np.random.default_rng(1).integers(0, 256, (33, 47, 3), np.uint8)
    tifffile.imwrite("scans/a.tif", scan)
    steps = ["-s", "dim:factor=0.5", "-s", "grey", "-s", "lift"]
    command = [jitsvc, "run", "scans/", "-p", "my-plugins", *steps, "-o", "out/{stem}.png"]
    subprocess.run(command, check=True)
    error = np.abs(np.array(Image.open("out/a.png")) - (scan.mean(2) / 2 + 255 / 4)).max()
    if not error <= 1:
        sys.exit(f"the result is off by {error} levels")


if __name__ == "__main__":
    main(sys.argv[1])
