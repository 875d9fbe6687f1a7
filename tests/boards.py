"""Stand-ins for a board's kernel files, its system tools and its native libraries."""

import os


def write_files(root, files):
    """Write {relative path: content} under `root`."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return root


def write_board(root, compatible, model="", l4t=None):
    """Write a device tree and, for a Jetson, its release file."""
    files = {
        "proc/device-tree/compatible": compatible.replace(" ", "\0") + "\0",
        "proc/device-tree/model": model + "\0",
    }
    if l4t:
        major, revision = l4t.split(".", 1)
        files["etc/nv_tegra_release"] = f"# R{major} (release), REVISION: {revision}, GCID: 1, BOARD: generic"
    return write_files(root, files)


def put_tool(monkeypatch, folder, name, script):
    """Put a shell script first on the PATH."""
    write_files(folder, {f"bin/{name}": f"#!/bin/sh\n{script}"})
    (folder / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)


def put_tegrastats(monkeypatch, folder, line):
    """Put a tegrastats on the PATH that repeats one line, and records its process id in `folder`/pid."""
    put_tool(monkeypatch, folder, "tegrastats", f"echo $$ > '{folder}/pid'; while echo '{line}'; do sleep 0.1; done")


def put_library(monkeypatch, folder, name, source):
    """Shadow a library, for the processes that cckd starts."""
    monkeypatch.syspath_prepend(write_files(folder / "libraries", {f"{name}.py": source}))
