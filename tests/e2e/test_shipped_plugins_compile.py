"""The host compiler accepts code that NVRTC rejects, so every shipped plugin meets both."""

import pytest
from harness import ROOT


@pytest.mark.nvrtc
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_every_shipped_plugin_compiles_and_links(cli, arch):
    folders = (ROOT / "plugins", ROOT / "configs/my-plugins")
    report = cli("check", "--arch", arch, "-p", folders[0], "-p", folders[1]).stdout
    names = [path.stem for folder in folders for path in folder.rglob("*.ini")]
    assert len(names) > 40
    for name in names:
        assert f"{name}: ok for {arch}" in report
