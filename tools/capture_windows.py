"""Capture the windows of the `find_control` benchmark, from Debian's packages, each on a private display.

    python -m tools.capture_windows fixtures/windows/windows.jsonl [--pictures DIR]

Each is an application's first window, as it opens. They were taken for having at most 20 controls, which a small chat
model reads in a minute. The order in which tasks are to be written is printed with each window.
"""

import argparse
import contextlib
import json
import os
import subprocess
from dataclasses import asdict
from pathlib import Path

from benchmarks.find_control.tasks import drawn
from pytest_s1a import Window

COMMANDS = {
    "mate-screenshot -i": "mate-utils",
    "mate-search-tool": "mate-utils",
    "mate-color-select": "mate-desktop",
    "engrampa": "engrampa",
    "gtkhash": "gtkhash",
    "xarchiver": "xarchiver",
    "gcolor3": "gcolor3",
    "gigolo": "gigolo",
    "l3afpad": "l3afpad",
    "gnome-screenshot -i": "gnome-screenshot",
    "xfce4-screenshooter": "xfce4-screenshooter",
    "xfce4-notifyd-config": "xfce4-notifyd",
    "xfce4-clipman-settings": "xfce4-clipman",
    "exo-desktop-item-edit --create-new .": "exo-utils",
    "gnome-ssh-askpass": "ssh-askpass-gnome",  # for its password field, which the compact report leaves out
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--pictures", type=Path, help="a folder for screenshots, to write the tasks from")
    args = parser.parse_args()
    os.environ["PATH"] += f"{os.pathsep}/usr/lib/openssh"
    lines = []
    for command, package in COMMANDS.items():
        name = command.split()[0]
        # One window shows the name of the working folder.
        with contextlib.chdir("/usr/share"), Window.launch(command, private=True) as window:
            observation, picture = window.read(), window.picture()
        if args.pictures:
            (args.pictures / f"{name}.png").write_bytes(picture)
        lines.append(json.dumps({"id": name, **credit(package), "window": asdict(observation)}, ensure_ascii=False))
        print(name, *(control.id for control in drawn(name, observation)))
    args.file.write_text("\n".join(lines) + "\n", encoding="utf-8")


def credit(package: str) -> dict[str, str]:
    shown = subprocess.check_output(["apt-cache", "show", "--no-all-versions", package], text=True)
    fields = dict(line.split(": ", 1) for line in shown.splitlines() if ": " in line)
    return {"package": package, "version": fields["Version"], "homepage": fields.get("Homepage", "")}


if __name__ == "__main__":
    main()
