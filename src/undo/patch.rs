//! Changes as a patch that `git apply` takes.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};

use super::history::{Change, History};
use super::plan::Node;
use super::state::{Stamp, State};
use super::summary::shown;
use super::text::{MAX_TEXT_BYTES, is_text, write_hunks};
use super::versions::Versions;
use crate::text::excerpt;

/// A larger file is named, but is not in the patch.
const MAX_BINARY_BYTES: u64 = 64 << 20;
const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const MAX_NAMED_PATHS: usize = 5;

type Mask<'a> = &'a dyn Fn(&str) -> String;

pub(crate) struct PatchOptions<'a> {
    /// Without this, a binary file is only said to differ.
    pub(crate) with_binaries: bool,
    /// It is given absolute paths.
    pub(crate) is_shown: &'a dyn Fn(&Path) -> bool,
}

/// What happened to one file, as far as nobody else came in between.
struct Difference<'a> {
    from: &'a Path,
    to: &'a Path,
    before: Node,
    after: Node,
}

pub(crate) struct Patch<'a> {
    versions: Versions<'a>,
    differences: Vec<Difference<'a>>,
    with_binaries: bool,
    /// How many files a patch has no place for: git's own, ignored ones, and those outside the project.
    left_out: usize,
    unknown: Vec<String>,
}

/// A file as git sees it.
struct Blob {
    mode: &'static str,
    bytes: Vec<u8>,
}

impl<'a> Patch<'a> {
    pub(crate) fn new(
        history: &'a History,
        changes: &'a [Change],
        options: &PatchOptions<'_>,
    ) -> Self {
        let (site, versions) = (&history.site, Versions::new(history, changes));
        let mut steps: Vec<_> = (changes.iter())
            .flat_map(|change| change.steps.iter().map(move |step| (change, step)))
            .filter(|(_, step)| step.is_change() && (options.is_shown)(&site.root.join(&step.path)))
            .collect();
        steps.sort_by_key(|(_, step)| step.time);
        let (mut by_path, mut left_out) = (BTreeMap::<&Path, Vec<Difference<'_>>>::new(), 0);
        for (change, step) in steps {
            let path = &*step.path;
            let [before, after] = [&step.before, &step.after].map(|state| match state {
                State::Folder { .. } | State::Pipe { .. } => Node::Other(State::Absent),
                state => Node::of(change, path, state),
            });
            if before.is_absent() && after.is_absent() {
                continue;
            }
            if step.is_rebuildable || path.is_absolute() || site.git.folder_of(path).is_some() {
                left_out += 1;
                continue;
            }
            let runs = by_path.entry(path).or_default();
            match runs
                .last_mut()
                .filter(|last| last.after.is_same(&before, &versions))
            {
                Some(last) => last.after = after,
                None => runs.push(Difference {
                    from: path,
                    to: path,
                    before,
                    after,
                }),
            }
        }
        let mut differences: Vec<_> = by_path.into_values().flatten().collect();
        join_renames(&mut differences);
        differences.retain(|it| it.from != it.to || !it.before.is_same(&it.after, &versions));
        Self {
            versions,
            differences,
            with_binaries: options.with_binaries,
            left_out,
            unknown: Vec::new(),
        }
    }

    /// Hands over the patch one file at a time. `mask` gets each text before it is compared.
    pub(crate) fn write(
        &mut self,
        mask: Option<Mask<'_>>,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        for difference in &self.differences {
            let mut out = Vec::new();
            match self.write_file(&mut out, difference, mask) {
                Some(()) => take(&out)?,
                None => self.unknown.push(shown(difference.to, false)),
            }
        }
        Ok(())
    }

    /// What [`Self::write`] has left out, as a clause.
    pub(crate) fn remark(&self) -> Option<String> {
        let left_out = (self.left_out > 0).then(|| {
            format!("{} file(s) are left out that are git's own, can be rebuilt, or lie outside the project", self.left_out)
        });
        let unknown = (!self.unknown.is_empty()).then(|| {
            let first: Vec<_> = self.unknown.iter().take(MAX_NAMED_PATHS).map(|it| excerpt(it)).collect();
            format!("{} file(s) are left out that are too large, or whose content is no longer known: {}", self.unknown.len(), first.join(", "))
        });
        left_out
            .into_iter()
            .chain(unknown)
            .reduce(|one, other| format!("{one}; {other}"))
    }

    /// The inner None is for a file that is absent, and the outer for one that is not known.
    fn blob(&self, node: &Node, max_bytes: u64) -> Option<Option<Blob>> {
        let bytes = match node {
            Node::File { version, .. } => self.versions.bytes(version, max_bytes)?,
            Node::Other(State::Symlink { target }) => target.as_os_str().as_bytes().into(),
            Node::Other(State::Absent) => return Some(None),
            Node::Other(_) => return None,
        };
        let mode = git_mode(node);
        Some(Some(Blob { mode, bytes }))
    }

    fn write_file(
        &self,
        out: &mut Vec<u8>,
        difference: &Difference<'_>,
        mask: Option<Mask<'_>>,
    ) -> Option<()> {
        let Difference {
            from,
            to,
            before,
            after,
        } = difference;
        if let (Node::File { version: old, .. }, Node::File { version: new, .. }) = (before, after)
            && (from != to || self.versions.are_same(old, new))
        {
            let modes = (git_mode(before), git_mode(after));
            if from != to || modes.0 != modes.1 {
                write_heading(out, from, to, (Some(modes.0), Some(modes.1)));
            }
            if from != to {
                let (from, to) = (quoted("", from), quoted("", to));
                writeln!(
                    out,
                    "similarity index 100%\nrename from {from}\nrename to {to}"
                )
                .ok()?;
            }
            return Some(());
        }
        let max_bytes = if self.with_binaries {
            MAX_BINARY_BYTES
        } else {
            MAX_TEXT_BYTES
        };
        let (mut old, mut new) = (self.blob(before, max_bytes)?, self.blob(after, max_bytes)?);
        for blob in old.iter_mut().chain(&mut new) {
            if let Some(mask) = mask.filter(|_| is_text(&blob.bytes)) {
                blob.bytes = mask(&String::from_utf8_lossy(&blob.bytes)).into();
            }
        }
        let is_symlink = |node| git_mode(node) == "120000";
        if old.is_some() && new.is_some() && is_symlink(before) != is_symlink(after) {
            self.write_content(out, to, old.as_ref(), None).ok()?;
            return self.write_content(out, to, None, new.as_ref()).ok();
        }
        self.write_content(out, to, old.as_ref(), new.as_ref()).ok()
    }

    fn write_content(
        &self,
        out: &mut Vec<u8>,
        path: &Path,
        old: Option<&Blob>,
        new: Option<&Blob>,
    ) -> io::Result<()> {
        let modes = (old.map(|it| it.mode), new.map(|it| it.mode));
        write_heading(out, path, path, modes);
        let [old_bytes, new_bytes] = [old, new].map(|blob| blob.map_or(&[][..], |it| &it.bytes));
        let [old_name, new_name] = [("a/", old), ("b/", new)]
            .map(|(side, blob)| blob.map_or("/dev/null".into(), |_| quoted(side, path)));
        let same_mode = modes
            .0
            .filter(|_| modes.0 == modes.1)
            .map_or(String::new(), |mode| format!(" {mode}"));
        if is_text(old_bytes) && is_text(new_bytes) {
            // git takes a symlink for a file unless this line has its mode.
            if same_mode == " 120000" {
                writeln!(
                    out,
                    "index {}..{}{same_mode}",
                    object_id(old),
                    object_id(new)
                )?;
            }
            if old_bytes != new_bytes {
                let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
                writeln!(
                    out,
                    "--- {old_name}{}\n+++ {new_name}{}",
                    end(&old_name),
                    end(&new_name)
                )?;
                write_hunks(out, old_bytes, new_bytes);
            }
            return Ok(());
        }
        if !self.with_binaries {
            return writeln!(out, "Binary files {old_name} and {new_name} differ");
        }
        writeln!(
            out,
            "index {}..{}{same_mode}\nGIT binary patch",
            object_id(old),
            object_id(new)
        )?;
        // The second is for `git apply -R`.
        write_literal(out, new_bytes).and_then(|()| write_literal(out, old_bytes))
    }
}

/// Makes one difference of a file that went from one path and came to another.
fn join_renames(differences: &mut Vec<Difference<'_>>) {
    let stamp = |node: &Node| match node {
        Node::File { version, .. } => Some(version.stamp),
        Node::Other(_) => None,
    };
    let deleted = differences
        .iter()
        .enumerate()
        .filter(|(_, it)| it.after.is_absent());
    let mut deleted: HashMap<Stamp, usize> = deleted
        .filter_map(|(at, it)| Some((stamp(&it.before)?, at)))
        .collect();
    for at in 0..differences.len() {
        let created = stamp(&differences[at].after).filter(|_| differences[at].before.is_absent());
        if let Some(source) = created.and_then(|stamp| deleted.remove(&stamp)) {
            differences[at].from = differences[source].from;
            differences[at].before =
                std::mem::replace(&mut differences[source].before, Node::Other(State::Absent));
        }
    }
}

fn git_mode(node: &Node) -> &'static str {
    match node {
        Node::File { mode, .. } if mode & 0o100 != 0 => "100755",
        Node::File { .. } => "100644",
        Node::Other(_) => "120000",
    }
}

fn write_heading(out: &mut Vec<u8>, from: &Path, to: &Path, modes: (Option<&str>, Option<&str>)) {
    let modes = match modes {
        (None, Some(mode)) => format!("new file mode {mode}\n"),
        (Some(mode), None) => format!("deleted file mode {mode}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    out.extend(
        format!(
            "diff --git {} {}\n{modes}",
            quoted("a/", from),
            quoted("b/", to)
        )
        .bytes(),
    );
}

/// In C's notation, if the name has anything that could be misread.
fn quoted(side: &str, path: &Path) -> String {
    let is_plain = |c: char| !crate::text::misleads(c) && c != '"' && c != '\\';
    if let Some(name) = path.to_str().filter(|name| name.chars().all(is_plain)) {
        return format!("{side}{name}");
    }
    let spelt = path
        .as_os_str()
        .as_bytes()
        .iter()
        .map(|&byte| match char::from(byte) {
            c if c.is_ascii() && is_plain(c) => c.into(),
            _ => format!("\\{byte:03o}"),
        });
    format!("\"{side}{}\"", spelt.collect::<String>())
}

fn object_id(blob: Option<&Blob>) -> String {
    let Some(blob) = blob else {
        return "0".repeat(40);
    };
    let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    hash.update(format!("blob {}\0", blob.bytes.len()).as_bytes());
    hash.update(&blob.bytes);
    hash.finish()
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Each line has a letter for its length, and then up to 52 deflated bytes in base 85.
fn write_literal(out: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    writeln!(out, "literal {}", bytes.len())?;
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(bytes)?;
    for line in deflated.finish()?.chunks(52) {
        out.push(BASE85[9 + line.len()]);
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(padded);
            out.extend(
                (0..5)
                    .rev()
                    .map(|place| BASE85[(number / 85_u32.pow(place) % 85) as usize]),
            );
        }
        out.push(b'\n');
    }
    writeln!(out)
}
