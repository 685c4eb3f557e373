"""Where the mux listens."""

import os


def mux_socket():
    folder = os.environ.get("XDG_RUNTIME_DIR") or os.path.expanduser("~/.local/share")
    return os.path.join(folder, "wezterm", "sock")
