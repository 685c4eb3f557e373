//! How much output a result may hold for its client to pass all of it to the model.

const USUAL_DEFAULT_BYTES: usize = 16 * 1024;
const USUAL_MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReplyLimits {
    pub(crate) default_bytes: usize,
    pub(crate) max_bytes: usize,
    pub(crate) max_lines: Option<usize>,
}

impl ReplyLimits {
    /// `client` is the name that it gives itself.
    pub(crate) fn of(client: Option<&str>) -> Self {
        let usual = Self {
            default_bytes: USUAL_DEFAULT_BYTES,
            max_bytes: USUAL_MAX_BYTES,
            max_lines: None,
        };
        match client.unwrap_or_default() {
            // It keeps only the first 2,000 lines or 50 KiB, and the status comes last.
            "opencode" => Self {
                max_bytes: 44 * 1024,
                max_lines: Some(1800),
                ..usual
            },
            _ => usual,
        }
    }
}
