"""`python -m simr.book.site`: execute the book's pages into the cache that Jupyter Book reads.

Jupyter Book would run them one at a time, and start a kernel and import torch for each. Here two
kernels with one thread each share the pages, and are emptied between them.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

import nbformat
import yaml
import zmq
from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.util import run_sync
from tqdm import tqdm

KERNELS = 2


def pages(root: Path) -> list[Path]:
    """The notebooks that the book executes. The tutorials are slow, and come first."""
    config, contents = (root / name for name in ("_config.yml", "_toc.yml"))
    skipped = yaml.safe_load(config.read_bytes())["execute"]["exclude_patterns"]
    listed = contents.read_text(encoding="utf-8").split()
    found = [
        path
        for path in sorted(root.glob("notebooks/*.ipynb"))
        if f"notebooks/{path.stem}" in listed and not any(map(path.match, skipped))
    ]
    return sorted(found, key=lambda path: b"# Tutorial" not in path.read_bytes())


def execute(page: Path, kernel: AsyncKernelManager) -> nbformat.NotebookNode:
    """Run a notebook in its folder, in a kernel that keeps only its imported modules."""
    notebook = nbformat.read(page, as_version=4)
    empty = f"import os; os.chdir({str(page.parent)!r}); get_ipython().reset()"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(empty))
    client = NotebookClient(notebook, km=kernel, record_timing=False)
    try:
        client.execute(env=os.environ | {"OMP_NUM_THREADS": "1"})
    except Exception as error:
        raise RuntimeError(f"{page.name} failed") from error
    finally:
        if client.kc:
            client.kc.stop_channels()
    del notebook.cells[0]
    return notebook


def main(root: Path) -> None:
    """Execute all pages of the book at `root`."""
    cache, waiting = get_cache(root / "_build/.jupyter_cache"), pages(root)
    idle = SimpleQueue[AsyncKernelManager]()

    def run(page: Path) -> CacheBundleIn:
        kernel = idle.get()
        try:
            return CacheBundleIn(execute(page, kernel), str(page))
        finally:
            idle.put(kernel)

    with TemporaryDirectory() as private:
        for number in range(KERNELS):
            local = {"transport": "ipc", "ip": f"{private}/{number}"} if zmq.has("ipc") else {}
            idle.put(AsyncKernelManager(**local))
        try:
            with ThreadPoolExecutor(KERNELS) as pool:
                for done in tqdm(pool.map(run, waiting), "pages", len(waiting), disable=None):
                    cache.cache_notebook_bundle(done, check_validity=False, overwrite=True)
        finally:
            while not idle.empty():
                if (kernel := idle.get()).has_kernel:
                    run_sync(kernel.shutdown_kernel)(now=True)


if __name__ == "__main__":
    main(Path.cwd())
