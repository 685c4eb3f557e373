//! What git's stand-ins ask of the keeper.

use serde::{Deserialize, Serialize};

use super::forecast::Forecast;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Answered with a [`Route`].
    Route { url: String },
    /// Answered with a `Result`. After a yes, the channel carries git's protocol.
    Connect {
        url: String,
        service: Service,
        forecast: Option<Forecast>,
    },
    /// Git LFS wants a login. Answered with an error.
    Lfs,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Service {
    Fetch,
    Push,
}

impl Service {
    /// `program` is what git wants to run at the remote.
    pub(super) fn of(program: &str) -> Option<Self> {
        match program {
            "git-upload-pack" => Some(Self::Fetch),
            "git-receive-pack" => Some(Self::Push),
            _ => None,
        }
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) enum Route {
    /// There is nothing to lend. The real program connects from inside the walls.
    Direct,
    /// The host is allowed, so a fetch that needs no login needs no question either.
    DirectIfPublic,
    Lent,
}
