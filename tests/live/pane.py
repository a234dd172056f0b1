"""A real terminal: one pane of a tmux server of the test's own."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import environment, require, wait_until


class Pane:
    """Runs @command in a shell, which then prints its exit status and whether stty is as it was."""

    def __init__(self, command, folder, width=120, height=36, **settings):
        require(shutil.which("tmux"), "no tmux: run tools/setup test")
        # The path of a socket has to be short.
        self._folder = Path(tempfile.mkdtemp(prefix="pane-"))
        settings = {"TERM": "tmux-256color", "LC_ALL": "C.UTF-8", "NO_COLOR": ""} | settings
        words = ["env", "--default-signal", *(f"{k}={v}" for k, v in settings.items()), *command]
        script = (
            f"trap : INT QUIT; was=$(stty -g); echo before; {shlex.join(map(str, words))}; "
            'status=$?; [ "$(stty -g)" = "$was" ] && echo "status $status, restored"; read -r _'
        )
        size = ["-x", width, "-y", height]
        self.tmux("new-session", "-d", *size, "-c", folder, "sh", "-c", script)

    def tmux(self, *words):
        server = ["tmux", "-u", "-f", "/dev/null", "-S", self._folder / "socket"]
        command = [str(word) for word in (*server, *words)]
        return subprocess.check_output(command, env=environment(), text=True)

    def text(self, styles=False):
        return self.tmux("capture-pane", "-p", *["-e"] * styles)

    def shows(self, *patterns):
        """Waits until the screen matches them all, and returns it."""
        seen = [""]

        def matches():
            seen[0] = self.text()
            return all(re.search(pattern, seen[0], re.MULTILINE) for pattern in patterns)

        try:
            wait_until(matches, patterns)
        except AssertionError as error:
            raise AssertionError(f"{error}, on:\n{seen[0]}") from None
        return seen[0]

    def press(self, *keys):
        self.tmux("send-keys", *keys)
        return self

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)
        return self

    def program(self):
        """The pid of the command."""
        shell = self.tmux("display", "-p", "#{pane_pid}").strip()
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())

    def close(self):
        if self._folder.exists():
            # Not by a hang-up: one during LeakSanitizer's last check leaves it spinning for ever.
            os.killpg(int(self.tmux("display", "-p", "#{pane_pid}")), signal.SIGKILL)
            shutil.rmtree(self._folder)
