//! The text of refs, of `packed-refs` and of reflogs.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// `word`, if it names an object. All zeros stand for none.
fn object_id(word: &[u8]) -> Option<String> {
    let is_id = matches!(word.len(), 40 | 64)
        && word.iter().all(u8::is_ascii_hexdigit)
        && word.iter().any(|&digit| digit != b'0');
    is_id.then(|| String::from_utf8_lossy(word).to_lowercase())
}

/// The objects among the first `words` of each line: one for a ref or `packed-refs`, and two for a reflog.
pub(crate) fn leading_ids(text: &[u8], words: usize) -> Vec<String> {
    let leading = lines(text).flat_map(|line| line.split(u8::is_ascii_whitespace).take(words));
    leading.filter_map(object_id).collect()
}

/// A reflog, less the lines that name an object which `is_gone`.
pub(crate) fn reflog_without(log: &[u8], is_gone: impl Fn(&String) -> bool) -> Vec<u8> {
    let whole = lines(log).filter(|line| !leading_ids(line, 2).iter().any(&is_gone));
    whole.flatten().copied().collect()
}

/// The ref that the text of a symbolic one, such as `HEAD`, stands for.
pub(crate) fn symbolic_target(value: &str) -> Option<&Path> {
    let name = Path::new(value.strip_prefix("ref:")?.trim());
    (name.starts_with("refs") && !name.iter().any(|it| it == "..")).then_some(name)
}

fn packed_ref(line: &[u8]) -> Option<(&Path, String)> {
    let (id, name) = line.split_at(memchr::memchr(b' ', line)?);
    let name = Path::new(OsStr::from_bytes(name.trim_ascii()));
    let is_sound = name.starts_with("refs") && !name.iter().any(|it| it == "..");
    Some((name, object_id(id).filter(|_| is_sound)?))
}

pub(crate) fn packed_refs(packed: &[u8]) -> BTreeMap<PathBuf, String> {
    let all = lines(packed).filter_map(packed_ref);
    all.map(|(name, id)| (name.into(), id)).collect()
}

/// Quicker than [`packed_refs`] for one ref.
pub(crate) fn packed_value(packed: &[u8], name: &Path) -> Option<String> {
    let ending = [b" ", name.as_os_str().as_bytes(), b"\n"].concat();
    let end = memchr::memmem::find(packed, &ending)?;
    let start = memchr::memrchr(b'\n', &packed[..end]).map_or(0, |at| at + 1);
    object_id(&packed[start..end])
}

/// A line that starts with `^` belongs to the tag above it, and goes with that.
pub(crate) fn packed_without(packed: &[u8], is_dropped: impl Fn(&Path) -> bool) -> Vec<u8> {
    let mut stays = true;
    let kept = lines(packed).filter(|line| {
        if !line.starts_with(b"^") {
            stays = !packed_ref(line).is_some_and(|(name, _)| is_dropped(name));
        }
        stays
    });
    kept.flatten().copied().collect()
}
