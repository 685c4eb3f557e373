//! Asking an X11 window manager to raise a window, which `wezterm cli` cannot do.

use std::error::Error;
use std::time::{Duration, Instant};

use x11rb::connection::Connection;
use x11rb::protocol::xproto::{
    Atom, AtomEnum, ClientMessageEvent, ConnectionExt, EventMask, GetPropertyReply, Window,
};
use x11rb::rust_connection::RustConnection;

/// For the window's title to follow its tab, and again for the window manager to act.
const PATIENCE: Duration = Duration::from_millis(1500);
const RECHECK: Duration = Duration::from_millis(20);
const MAX_PROPERTY_WORDS: u32 = 4096;
/// The request is made for the person, as a task bar's is. An application's may be ignored.
const FROM_PAGER: u32 = 2;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

struct Desktop {
    connection: RustConnection,
    root: Window,
}

impl Desktop {
    fn atom(&self, name: &str) -> Result<Atom> {
        let asked = self.connection.intern_atom(false, name.as_bytes())?;
        Ok(asked.reply()?.atom)
    }

    /// None if the window has closed meanwhile.
    fn property(&self, window: Window, name: &str) -> Option<GetPropertyReply> {
        let (name, most) = (self.atom(name).ok()?, MAX_PROPERTY_WORDS);
        let asked = self
            .connection
            .get_property(false, window, name, AtomEnum::ANY, 0, most);
        asked.ok()?.reply().ok()
    }

    fn numbers(&self, window: Window, name: &str) -> Vec<u32> {
        self.property(window, name)
            .and_then(|property| Some(property.value32()?.collect()))
            .unwrap_or_default()
    }

    fn has_in_title(&self, window: Window, part: &str) -> bool {
        self.property(window, "_NET_WM_NAME")
            .is_some_and(|name| String::from_utf8_lossy(&name.value).contains(part))
    }
}

fn soon<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let until = Instant::now() + PATIENCE;
    loop {
        match look() {
            None if Instant::now() < until => std::thread::sleep(RECHECK),
            found => return found,
        }
    }
}

/// Raises the only window of process `pid`, or its only one with `title` in its title. Returns
/// whether that window has become the active one.
pub(super) fn raise(pid: u32, title: &str) -> Result<bool> {
    let (connection, screen) = RustConnection::connect(None)?;
    let root = connection.setup().roots[screen].root;
    let desktop = Desktop { connection, root };
    let mut windows = desktop.numbers(desktop.root, "_NET_CLIENT_LIST");
    windows.retain(|&window| desktop.numbers(window, "_NET_WM_PID") == [pid]);
    let found = match windows[..] {
        [] => None,
        [only] => Some(only),
        _ => soon(|| {
            let mut titled = windows
                .iter()
                .filter(|&&id| desktop.has_in_title(id, title));
            titled.next().copied().filter(|_| titled.next().is_none())
        }),
    };
    let Some(window) = found else {
        return Ok(false);
    };
    let active = desktop.atom("_NET_ACTIVE_WINDOW")?;
    let request = ClientMessageEvent::new(32, window, active, [FROM_PAGER, 0, 0, 0, 0]);
    let to_manager = EventMask::SUBSTRUCTURE_REDIRECT | EventMask::SUBSTRUCTURE_NOTIFY;
    desktop
        .connection
        .send_event(false, root, to_manager, request)?
        .check()?;
    let is_active = || desktop.numbers(root, "_NET_ACTIVE_WINDOW").first() == Some(&window);
    Ok(soon(|| is_active().then_some(())).is_some())
}
