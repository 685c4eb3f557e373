//! How much output a result may hold for its client to pass all of it to the model.

const DEFAULT_BYTES: u64 = 16 * 1024;
const MAX_BYTES: u64 = 1 << 20;

/// The bytes, and for some clients the lines. `client` is the name that it gives itself, and `asked`
/// the call's `max_bytes`.
pub(crate) fn reply_limits(client: Option<&str>, asked: Option<u64>) -> (usize, Option<usize>) {
    let bytes = asked.unwrap_or(DEFAULT_BYTES).min(MAX_BYTES);
    let (bytes, lines) = match client.unwrap_or_default() {
        // It keeps only the first 2,000 lines or 50 KiB, and the status comes last.
        "opencode" => (bytes.min(44 * 1024), Some(1800)),
        // For some models it cuts the middle out of 10,000 bytes of JSON, where a newline takes two.
        "codex-mcp-client" if asked.is_none() => (8000, Some(1400)),
        _ => (bytes, None),
    };
    (bytes as usize, lines)
}
