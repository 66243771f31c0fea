"""Draws the gallery's pictures from the examples' results, and saves the notebooks with outputs.

    python docs/tools/pictures.py

It runs on the CPU device, and needs the test extra, nvcc and Chromium.
"""

import base64
import io
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbclient
import nbformat
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

import cuda_ext as cx

ROOT = Path(__file__).parents[2]
EXAMPLES, PICTURES = ROOT / "examples", ROOT / "docs" / "pictures"


def save(name: str, picture: Image.Image) -> None:
    """With a palette, which takes far fewer bytes."""
    small = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(PICTURES / f"{name}.png", optimize=True)


def save_figure(name: str, figure: Figure) -> None:
    png = io.BytesIO()
    figure.savefig(png, dpi=100)
    save(name, Image.open(png))


def new_figure() -> Figure:
    return Figure(figsize=(7, 2.5), layout="constrained")


def run_example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(EXAMPLES / name))


def run_notebook(name: str) -> dict[str, Any]:
    """Saves it with its outputs, and gives those by the cell's ID."""
    notebook = nbformat.read(EXAMPLES / name, as_version=4)
    nbclient.execute(notebook, record_timing=False)
    nbformat.write(notebook, EXAMPLES / name)
    return {cell.id: cell.get("outputs") for cell in notebook.cells}


def demo(scratch: Path) -> None:
    path = scratch / "demo.png"
    subprocess.run([sys.executable, "-m", "cuda_ext", "demo", "--picture", path], check=True)
    Image.open(path).quantize(16).save(PICTURES / "demo.png", optimize=True)  # noise packs badly


def julia() -> None:
    png = run_notebook("tutorial.ipynb")["picture"][0].data["image/png"]
    save("julia", Image.open(io.BytesIO(base64.b64decode(png))))


def heat_map(scratch: Path) -> None:
    table = run_notebook("transpose.ipynb")["conflicts"][0].data["text/html"]
    page, shot = scratch / "profile.html", scratch / "profile.png"
    page.write_text(f'<body style="font: 13px sans-serif">{table}', encoding="utf-8")
    browser = ["chromium", "--headless", "--no-sandbox", "--window-size=1200,600"]
    subprocess.run([*browser, f"--screenshot={shot}", page], check=True, capture_output=True)
    picture = Image.open(shot).convert("RGB")
    save("profile", ImageOps.expand(picture.crop(ImageOps.invert(picture).getbbox()), 8, "white"))


def textures() -> None:
    example, figure = run_example("textures.py"), new_figure()
    images = {"texture": example["image"], "surface": example["surface"].to_numpy()}
    for axes, (title, image) in zip(figure.subplots(1, 2), images.items(), strict=True):
        axes.imshow(image, cmap="Blues", vmax=1.6 * image.max())
        axes.set(title=title, xticks=[], yticks=[])
        for (row, column), value in np.ndenumerate(image):
            axes.text(column, row, f"{value:g}", ha="center", va="center")
    save_figure("textures", figure)


def frames(scratch: Path) -> None:
    before, after = run_example("stream_frames.py")["main"](scratch / "frames.npy")
    figure = new_figure()
    for row, title, images in zip(
        figure.subplots(2, 4), ("in", "out"), (before, after), strict=True
    ):
        row[0].set_ylabel(title)
        for axes, image in zip(row, images[::3], strict=True):
            axes.imshow(image, cmap="gray", vmax=255 if title == "in" else 60)
            axes.set(xticks=[], yticks=[])
    save_figure("frames", figure)


def heat() -> None:
    """Does what the program's main() does."""
    module, figure = cx.Module.from_file(EXAMPLES / "heat.cu"), new_figure()
    module.symbols["material"].copy_from({"diffusivity": 0.25, "insulated": True})
    now, after, axes = cx.zeros(1000, "f4"), cx.empty(1000, "f4"), figure.subplots()
    now[500] = 100
    for step in range(1, 101):
        module.kernels["diffuse<float>"](now, after, len(now), threads=len(now))
        now, after = after, now
        if step in (10, 30, 100):
            axes.plot(now.to_numpy(), label=f"after {step} steps")
    axes.set(xlim=(470, 530), xlabel="cell", ylabel="temperature")
    axes.legend()
    save_figure("heat", figure)


def collatz() -> None:
    example, figure = run_example("dask_blocks.py"), new_figure()
    kernel = cx.compile(example["SOURCE"]).kernels["collatz_steps"]
    axes = figure.subplots()
    axes.plot(example["count_steps"](np.arange(10_000), kernel), ",")
    axes.set(xlabel="start", ylabel="steps to reach 1")
    save_figure("collatz", figure)


if __name__ == "__main__":
    os.environ["CUDA_EXT_DRIVER"] = "cpu"
    with tempfile.TemporaryDirectory() as folder:
        demo(Path(folder))
        julia()
        heat_map(Path(folder))
        textures()
        frames(Path(folder))
        heat()
        collatz()
