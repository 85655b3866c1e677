"""The Python package on files: codecs, batches, the loader, and the manual's examples."""

import copy
import io
import pickle
import re
import warnings

import numpy as np
import pytest
import tifffile
from harness import ROOT, assert_close, noise
from PIL import Image
from profiles import DISPLAY_P3
from python_package import jitsvc, refuses, run_script


def write_scans(folder, count, size=lambda n: (20, 30)):
    folder.mkdir(exist_ok=True)
    images = [noise(*size(n), seed=n) for n in range(count)]
    for n, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{n:03}.png")
    return images, sorted(folder.iterdir())


def test_reading_and_writing(device, tmp_path):
    (image, _), files = write_scans(tmp_path, 2)
    from_path, from_bytes = jitsvc.read([files[0], files[0].read_bytes()], device=device)
    for x in from_path, from_bytes:
        assert_close(np.asarray(x), image, 0)
    assert_close(np.asarray(Image.open(io.BytesIO(jitsvc.encode(x, "png")))), image, 0)
    jitsvc.write(tmp_path / "a.tif", image.transpose(2, 0, 1), compression="deflate")
    assert_close(tifffile.imread(tmp_path / "a.tif"), image, 0)

    floats = jitsvc.read(jitsvc.encode(np.float32(image / 255), "npy"), device=device)
    assert_close(jitsvc.read(jitsvc.encode(floats, "png")), image * np.uint16(257), 0)
    planar = np.float32(image / 255).transpose(2, 0, 1)
    assert_close(jitsvc.read(jitsvc.encode(planar, "tif", dtype="uint8")), image, 0)

    stack = noise(5 * 2 * 8, 9, 1, np.uint16).reshape(5, 2, 8, 9)
    tifffile.imwrite(tmp_path / "s.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    info, x = jitsvc.probe(tmp_path / "s.tif"), jitsvc.read(tmp_path / "s.tif", device=device)
    assert (info.format, info.axes, info.shape, x.axes) == ("TIFF", "zcyx", stack.shape, "zcyx")
    assert_close(np.asarray(jitsvc.services.select(x, z=3, c=1, device=device)), stack[3, 1], 0)
    host = jitsvc.read(tmp_path / "s.tif")
    for same in host.copy(), copy.copy(host), copy.deepcopy(host), pickle.loads(pickle.dumps(x)):
        assert same.axes == pickle.loads(pickle.dumps(same)).axes == "zcyx"
        assert np.array_equal(same, stack) and not np.shares_memory(same, host)
    assert_close(jitsvc.read(tmp_path / "s.tif", page=3), stack[1, 1], 0)

    assert refuses("none.png", jitsvc.read, tmp_path / "none.png", device=device).status == "io"
    refuses("bytes given", jitsvc.read, files[0].read_bytes()[:90], device=device)
    refuses("bytes given", jitsvc.read, b"", device=device)
    refuses("expected", jitsvc.read, 3)
    refuses("srgb_to_linear", jitsvc.read, files[0], colour="linear")
    refuses("format", jitsvc.encode, image, "doc")
    refuses("quality", jitsvc.write, tmp_path / "a.jpg", image, quality=2**32 + 50)


def test_writing_in_another_type(device):
    image = noise(20, 30)
    floats = np.float32(image / 255)

    def saved(x, format, keys=None, **options):
        x = jitsvc.Image(jitsvc.read(jitsvc.encode(x, "npy"), device=device), **keys or {})
        return jitsvc.read(jitsvc.encode(x, format, **options))

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_close(saved(floats, "png", {"channels": "bgr"}, dtype="uint8"), image[..., ::-1], 0)
        small, wide = jitsvc.read(jitsvc.encode([image, floats], "png"))
        assert np.array_equal(small, image) and np.array_equal(wide, image * np.uint16(257))
        planar = jitsvc.encode(floats.transpose(2, 0, 1), "npy", dtype="uint8")
        assert_close(np.load(io.BytesIO(planar)), image.transpose(2, 0, 1), 0)
        gaps = saved(np.float32([[-9999, 0.2]]), "tif", {"nodata": -9999}, dtype="uint8")
        assert gaps.tolist() == [[0, 51]] and jitsvc.probe(jitsvc.encode(gaps, "tif")).nodata == 0
    with pytest.warns(jitsvc.Warning, match="from 0 to 255 are clipped to 0..1"):
        saved(np.float32(image), "png", dtype="uint8")
    with pytest.warns(jitsvc.Warning, match="from 1 to 65536 are clipped to 0..65535"):
        assert saved(np.int32([[1, 65536]]), "png").tolist() == [[1, 65535]]


def test_reading_warns_of_a_lost_profile(tmp_path):
    Image.fromarray(noise(4, 4)).save(tmp_path / "wide.png", icc_profile=DISPLAY_P3)
    Image.fromarray(noise(4, 4)).save(tmp_path / "plain.png")
    script = """if True:
        import warnings, jitsvc
        warnings.simplefilter("error")
        jitsvc.read("plain.png"), jitsvc.read("wide.png", colour="keep")
        jitsvc.read("wide.png", colour="srgb")
        try:
            jitsvc.read("wide.png")
        except jitsvc.Warning as warning:
            print(warning)
    """
    assert "wide.png: its colours are not sRGB" in run_script(script, tmp_path)


def test_a_batch_gives_results_as_they_come_and_resumes(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, _ = write_scans(tmp_path / "scans", 3)
    (tmp_path / "scans/bad.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    (tmp_path / "p.ini").write_text(
        "[step light]\nservice = stats\n[step dark]\nservice = invert\nin = @input\n"
        "[output]\nfile = out/{stem}.png\n[table]\nfile = t.csv\ncolumns = path, @light.mean\n"
    )
    p, told = jitsvc.Pipeline.load("p.ini", device=device), []
    for resume, status in (False, "done"), (True, "skipped"):
        *good, bad = sorted(p.run("scans", resume=resume, progress=told.append))
        assert bad.status == "failed" and "bad.png" in bad.error
        for result, image in zip(good, images, strict=True):
            assert (result.status, result.error) == (status, None)
            assert_close(np.asarray(Image.open(result.outputs[0])), 255 - image, 0)
            rows = result.tables["table"]
            assert list(rows.path) == [result.input]
            assert rows["light.mean"] == pytest.approx([image.mean() / 255])
        assert (told[-1].total, told[-1].failed, told[-1].pending) == (4, 1, 0)
    both = p(images[0])
    assert_close(both.output, 255 - images[0], 0)
    assert both["light.mean"] == pytest.approx(images[0].mean() / 255)
    refuses("nowhere", p.run, "nowhere")
    refuses("would both be written", p.run, "scans", "one.png")
    with pytest.warns(jitsvc.Warning, match="bad.png"):
        p.run("scans", "again/{stem}.png")
    assert len(list(tmp_path.glob("again/*.png"))) == 3


def test_ctrl_c_stops_a_batch_that_then_resumes(tmp_path):
    write_scans(tmp_path / "scans", 400)
    script = """if True:
        import os, signal, jitsvc
        p = jitsvc.Pipeline("invert", device="cpu")
        try:
            for result in p.run("scans", "out/{stem}.png", jobs=1):
                signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            try:
                os.wait()
            except ChildProcessError:
                print("gone")
        print(*sorted(r.status for r in p.run("scans", "out/{stem}.png", resume=True)))
    """
    gone, *statuses = run_script(script, tmp_path).split()
    assert gone == "gone" and len(statuses) == 400 and statuses[-1] == "skipped"
    assert "failed" not in statuses


def test_ctrl_c_ends_a_script_whose_batch_is_never_read(tmp_path):
    write_scans(tmp_path / "scans", 2)
    script = """if True:
        import signal, time, jitsvc
        signal.signal(signal.SIGINT, signal.default_int_handler)
        p = jitsvc.Pipeline("invert", device="cpu")
        try:
            p.run("scans", "out/", progress=lambda _: signal.raise_signal(signal.SIGINT))
            time.sleep(0)
            print("went on")
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_script(script, tmp_path) == "stopped\n"


def crop_and_flip(random, width, height):
    corner = {"crop.left": random.randint(0, width - 8), "crop.top": random.randint(0, height - 8)}
    return corner | {"flip.apply": random.random() < 0.5}


def test_the_loader(device, tmp_path):
    images, files = write_scans(tmp_path, 45, lambda n: (10 + n, 40 - n // 2))
    p = jitsvc.Pipeline("crop:width=8:height=8", "flip", device=device)

    def loader(files=files, **keys):
        options = {"shuffle": True, "seed": 7, "draw": crop_and_flip, "dtype": "float16"} | keys
        return jitsvc.Loader(files, p, batch_size=20, axes="ncyx", **options)

    def crops(loader):
        seen = {}
        for batch in loader:
            drawn = (batch.values[key] for key in ("crop.left", "crop.top", "flip.apply"))
            for y, n, left, top, flip in zip(np.asarray(batch.data), batch.indices, *drawn):  # noqa: B905
                want = images[n][top : top + 8, left : left + 8][:, :: -1 if flip else 1]
                assert_close(y, (want / 255).transpose(2, 0, 1).astype(np.float16), 1e-3)
                assert seen.setdefault(n, (left, top, flip)) == (left, top, flip)
        return list(seen.items())

    whole = loader()
    first, second = crops(whole), crops(whole)
    assert len(whole) == 3 and sorted(dict(first)) == list(range(45)) != list(dict(first))
    assert list(dict(first)) != list(dict(second)) and dict(first) != dict(second)
    assert {flip for _, (_, _, flip) in first} == {False, True}
    whole.set_epoch(0)
    assert crops(whole) == first != crops(loader(seed=8))
    assert [crops(loader(rank=r, world_size=2)) for r in (0, 1)] == [first[::2], first[1::2]]
    assert [len(crops(loader(rank=r, world_size=2, drop_last=True))) for r in (0, 1)] == [20, 20]

    mixed = [file.read_bytes() for file in files]
    mixed[3], mixed[30] = mixed[3][:100], tmp_path / "none.png"
    mixed[5] = jitsvc.encode(noise(4, 4), "png")  # which the pipeline refuses
    corner = {"crop.left": 0, "crop.top": 0, "flip.apply": False}
    refuses(r"files\[3\]", list, loader(mixed, shuffle=False, draw=None))
    skipping = loader(mixed, on_error="skip", draw=lambda *_: corner)
    with pytest.warns(jitsvc.Warning, match="skipped"):
        assert sorted(dict(crops(skipping))) == sorted(set(range(45)) - {3, 5, 30})
    assert sorted(each.position for each in skipping.skipped) == [3, 5, 30]
    refuses("rank", loader, rank=2, world_size=2)


def test_the_manuals_examples(tmp_path):
    """One script of all the page's blocks, but for those that need PyTorch where there is none."""
    import importlib.util

    write_scans(tmp_path / "scans", 4, lambda n: (60 + n, 80))
    blocks = re.findall(
        r"^```python\n(.*?)^```$", (ROOT / "docs/python.md").read_text(), re.M | re.S
    )
    first = (ROOT / "docs/examples/first.py").read_text()
    assert blocks[0] == first and len(blocks) > 4
    runnable = [b for b in blocks if "import torch" not in b or importlib.util.find_spec("torch")]
    assert "scans/003.png done" in run_script("\n".join(runnable), tmp_path)
    assert (np.asarray(Image.open(tmp_path / "warm.png")) == [51, 0, 0]).all()
