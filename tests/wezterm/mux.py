"""The mux's windows and panes, and what each verb of the CLI does to them."""

import itertools
import json
import os

from pane import Pane
from screen import COLS, ROWS


class RefusedError(Exception):
    """Carries the real CLI's words for a failure."""


def server_error(reason):
    response = f"ErrorResponse {{ reason: {json.dumps(f'Error: {reason}')} }}"
    return RefusedError(f"unexpected response Ok(ErrorResponse({response}))")


class Mux:
    """Every pane has a tab to itself, so the two share an id."""

    def __init__(self, socket):
        self.socket = socket
        self.panes = {}
        self.pane_ids = itertools.count()
        self.window_ids = itertools.count()
        self.open(next(self.window_ids), "default", [], None, dict(os.environ))

    def handle(self, request):
        return getattr(self, "do_" + request.pop("verb").replace("-", "_"))(**request)

    def open(self, window_id, workspace, program, cwd, env):
        pane_id = next(self.pane_ids)
        own = {"TERM": "xterm-256color", "TERM_PROGRAM": "WezTerm", "COLORTERM": "truecolor"}
        own |= {"WEZTERM_PANE": str(pane_id), "WEZTERM_UNIX_SOCKET": self.socket}
        pane = Pane(window_id, workspace, on_exit=lambda: self.panes.pop(pane_id, None))
        self.panes[pane_id] = pane
        folder = cwd if cwd and os.path.isdir(cwd) else os.path.expanduser("~")
        pane.start(program or ["/bin/sh"], folder, env | own)
        return pane_id

    def pane(self, pane_id):
        if pane_id not in self.panes:
            raise server_error(f"no such pane {pane_id}")
        return self.panes[pane_id]

    def do_list(self, **_):
        listing = [
            {
                "window_id": pane.window_id,
                "tab_id": pane_id,
                "pane_id": pane_id,
                "workspace": pane.workspace,
                "size": {"rows": ROWS, "cols": COLS},
                "title": pane.screen.title or pane.program_name,
                "cwd": pane.folder_url(),
                "cursor_x": min(pane.screen.column, COLS - 1),
                "cursor_y": pane.screen.row,
                "tab_title": pane.tab_title,
                "window_title": pane.screen.title,
                "is_active": True,
                "is_zoomed": False,
                "tty_name": pane.tty_name,
            }
            for pane_id, pane in self.panes.items()
        ]
        return json.dumps(sorted(listing, key=lambda entry: entry["window_id"]), indent=2)

    def do_list_clients(self, **_):
        return "[]"

    def do_spawn(self, new_window, window_id, pane_id, workspace, domain_name, **launch):
        if domain_name != "local":
            raise server_error(f'resolve_spawn_tab_domain: domain name "{domain_name}" is invalid.')
        workspaces = {pane.window_id: pane.workspace for pane in self.panes.values()}
        if window_id is None and not new_window and pane_id in self.panes:
            window_id = self.panes[pane_id].window_id
        if window_id is None:
            window_id = next(self.window_ids)
        elif window_id not in workspaces:
            raise server_error(f"window_id {window_id} not found on this server")
        workspace = workspaces.get(window_id, workspace or "default")
        opened = self.open(window_id, workspace, launch["program"], launch["cwd"], launch["env"])
        return f"{opened}\n"

    def do_set_tab_title(self, pane_id, title, **_):
        if pane_id not in self.panes:
            raise RefusedError("unable to resolve current tab")
        self.panes[pane_id].tab_title = title

    def do_activate_pane(self, pane_id, **_):
        if pane_id not in self.panes:
            raise server_error(f"pane {pane_id} not found")

    def do_kill_pane(self, pane_id, **_):
        self.pane(pane_id).kill()
        del self.panes[pane_id]

    def do_get_text(self, pane_id, start_line, **_):
        return self.pane(pane_id).screen.text(start_line)

    def do_send_text(self, pane_id, text, no_paste, **_):
        pane = self.pane(pane_id)
        if pane.screen.brackets_pastes and not no_paste:
            text = f"\x1b[200~{text}\x1b[201~"
        pane.type(text.encode())
