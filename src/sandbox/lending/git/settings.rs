//! The part of the person's git configuration by which they reach a remote and log in.
//!
//! Their git is given only this, in its environment. So nothing else of theirs changes what a fetch or
//! push does, and no secret of it is on a command line, which any process can read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use glob::{MatchOptions, Pattern};
use percent_encoding::percent_decode_str;

use super::remote::Remote;
use super::secrets;
use crate::environment::variable;
use crate::sandbox::lending::lender::Lender;
use crate::sandbox::lending::outside::Outside;
use crate::text::{expand_home, quote};

const READ_TIME: Duration = Duration::from_secs(10);
/// git's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;
/// The keys of `http.*` without which a command might not get in.
const HTTP_LOGINS: [&str; 5] = [
    "extraheader",
    "cookiefile",
    "sslcert",
    "sslcainfo",
    "sslcapath",
];
/// It must not prompt, and must leave nothing open. The first value of an option counts.
const SSH_OPTIONS: &str = "-o BatchMode=yes -o ControlMaster=no -o ClearAllForwardings=yes -o ForwardAgent=no -o ForwardX11=no";
const URL_HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$MCP_WEZTERM_USER" "$MCP_WEZTERM_PASSWORD"; }; f"#;

/// A key, whose section and name are in lower case, and its value.
type Entry = (String, String);

pub(super) struct Settings {
    pub(super) entries: Vec<Entry>,
    pub(super) variables: Vec<(String, String)>,
    /// What an error must not repeat.
    pub(super) secrets: Vec<String>,
    /// Whether anything in them could log in to the remote over https.
    pub(super) has_login: bool,
}

impl Settings {
    pub(super) fn read(lender: &Lender, remote: &Remote) -> Result<Self, String> {
        let all = list(lender, remote, None, 0)?;
        let last = |wanted: &str| {
            all.iter()
                .rfind(|(key, _)| key == wanted)
                .map(|(_, value)| value.clone())
        };
        let given = |name| variable(name).map(|value| value.to_string_lossy().into_owned());
        let ssh = (given("GIT_SSH_COMMAND").or_else(|| last("core.sshcommand")))
            .or_else(|| given("GIT_SSH").map(|program| quote(&program)))
            .unwrap_or("ssh".into());
        let netrc = read_netrc(&lender.permissions.home);
        let mut this = Self {
            entries: Vec::new(),
            variables: vec![("GIT_SSH_COMMAND".into(), format!("{ssh} {SSH_OPTIONS}"))],
            secrets: secrets::from_netrc(&netrc, &remote.host),
            has_login: (netrc.split_whitespace())
                .any(|word| word == "default" || word.eq_ignore_ascii_case(&remote.host)),
        };
        for (key, value) in &all {
            let (section, scope, name) = parts(key);
            let may_apply = scope.is_empty()
                || scope.contains('*')
                || scope.to_ascii_lowercase().contains(&remote.host);
            match (section, name) {
                ("credential", "helper") => {
                    this.has_login |= may_apply && !value.is_empty();
                    this.add_helper(key, value);
                }
                // The person is asked about one URL.
                ("http", "followredirects") => {}
                ("credential" | "http", _) => {
                    this.has_login |= may_apply && HTTP_LOGINS.contains(&name);
                    if may_apply && name == "extraheader" {
                        this.secrets.extend(secrets::from_header(value));
                    }
                    this.entries.push((key.clone(), value.clone()));
                }
                _ => {}
            }
        }
        if let Some(login) = login_in_rewrites(&all, &remote.url) {
            this.add_login(login);
        }
        Ok(this)
    }

    fn add_helper(&mut self, key: &str, helper: &str) {
        if helper.is_empty() {
            return self.entries.push((key.into(), String::new()));
        }
        let script = match helper.strip_prefix('!') {
            Some(script) => script.into(),
            None if helper.starts_with('/') => helper.into(),
            None => format!("git credential-{helper}"),
        };
        let name = format!("MCP_WEZTERM_HELPER_{}", self.variables.len());
        self.entries
            .push((key.into(), secrets::watched_helper(&name)));
        self.variables.push((name, script));
    }

    fn add_login(&mut self, login: &str) {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let [user, password] =
            [user, password].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        // A name alone may be a token, or say which of the helpers' passwords to take.
        if password.is_empty() {
            self.entries
                .push(("credential.username".into(), user.clone()));
            self.secrets.push(user.clone());
        } else {
            self.add_helper("credential.helper", "");
            self.secrets.push(password.clone());
        }
        self.add_helper("credential.helper", URL_HELPER);
        self.variables.push(("MCP_WEZTERM_USER".into(), user));
        self.variables
            .push(("MCP_WEZTERM_PASSWORD".into(), password));
        self.has_login = true;
    }
}

/// The section, the subsection, which may be empty, and the name.
fn parts(key: &str) -> (&str, &str, &str) {
    let (section, rest) = key.split_once('.').unwrap_or((key, ""));
    let (scope, name) = rest.rsplit_once('.').unwrap_or(("", rest));
    (section, scope, name)
}

/// The login of an https URL, which may be empty, and what follows it.
fn split_login(url: &str) -> Option<(&str, &str)> {
    let rest = url.strip_prefix("https://")?;
    let at = rest.split('/').next()?.rfind('@');
    Some(at.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..])))
}

/// git has applied `url.BASE.insteadOf` inside the walls, where BASE lacks its login. This finds that again.
fn login_in_rewrites<'a>(all: &'a [Entry], url: &str) -> Option<&'a str> {
    let (_, place) = split_login(url)?;
    let bases = all.iter().map(|(key, _)| parts(key));
    let bases = bases.filter(|(section, ..)| *section == "url");
    let covers = |base: &str| {
        let rest = place.strip_prefix(base);
        rest.is_some_and(|rest| base.contains('/') || rest.starts_with('/'))
    };
    (bases.filter_map(|(_, base, _)| split_login(base)))
        .filter(|(login, base)| !login.is_empty() && covers(base))
        .max_by_key(|(_, base)| base.len())
        .map(|(login, _)| login)
}

fn read_netrc(home: &Path) -> String {
    let file = variable("NETRC").map_or_else(|| home.join(".netrc"), PathBuf::from);
    crate::sandbox::toolchains::read_settings(&file).unwrap_or_default()
}

/// The entries of `file`, or else of the system's and the person's files.
fn list(
    lender: &Lender,
    remote: &Remote,
    file: Option<&Path>,
    depth: usize,
) -> Result<Vec<Entry>, String> {
    let mut git = Outside::new(lender, "git").map_err(|cause| cause.to_string())?;
    git.command.env("GIT_DIR", "/dev/null");
    git.command
        .args(["config", "--list", "--includes", "--show-origin", "-z"]);
    git.command
        .args(file.iter().flat_map(|file| [Path::new("--file"), file]));
    let listed = git.run(READ_TIME).map_err(|cause| cause.to_string())?;
    if listed.code != 0 {
        let why = listed
            .kept_from
            .unwrap_or("have them run `git config --list`".into());
        return Err(format!(
            "the person's git cannot read its configuration: {why}"
        ));
    }
    let (text, mut all) = (String::from_utf8_lossy(&listed.stdout), Vec::new());
    let mut fields = text.split('\0');
    while let Some((origin, entry)) = fields.next().zip(fields.next()) {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        all.push((key.to_owned(), value.to_owned()));
        let folder = Path::new(origin.strip_prefix("file:").unwrap_or("/")).with_file_name("");
        if let ("includeif", condition, "path") = parts(key)
            && depth < MAX_INCLUDE_DEPTH
            && holds(condition, &folder, lender, remote)
            && let included = folder.join(expand_home(value.as_ref(), &lender.permissions.home))
            && included.exists()
        {
            all.extend(list(lender, remote, Some(&included), depth + 1)?);
        }
    }
    Ok(all)
}

/// Whether an `includeIf` in `folder` holds for the project. Their git runs elsewhere, and cannot tell.
fn holds(condition: &str, folder: &Path, lender: &Lender, remote: &Remote) -> bool {
    let matches = |pattern: &str, text: &str, case_sensitive| {
        let options = MatchOptions {
            case_sensitive,
            require_literal_separator: true,
            require_literal_leading_dot: false,
        };
        Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(text, options))
    };
    if let Some(pattern) = condition.strip_prefix("hasconfig:remote.*.url:") {
        return matches(pattern, &remote.url, true);
    }
    let (Some((kind @ ("gitdir" | "gitdir/i"), pattern)), Some(project)) =
        (condition.split_once(':'), &lender.permissions.project)
    else {
        return false;
    };
    let below = |folder: &Path, rest: &str| {
        let folder = crate::paths::real(folder);
        format!("{}/{rest}", Pattern::escape(&folder.to_string_lossy()))
    };
    let mut pattern = match pattern.split_once('/') {
        Some(("~", rest)) => below(&lender.permissions.home, rest),
        Some((".", rest)) => below(folder, rest),
        Some(("", _)) => pattern.into(),
        _ => format!("**/{pattern}"),
    };
    if pattern.ends_with('/') {
        pattern += "**";
    }
    matches(
        &pattern,
        &project.repository().to_string_lossy(),
        kind == "gitdir",
    )
}
