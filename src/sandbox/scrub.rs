//! Takes the secrets out of a tool's settings. The address of a registry always stays, since a tool
//! that has lost it would ask the public registry for a private name.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const SECRET_WORDS: &str =
    "token password passwd passphrase secret _auth authident apikey api-key _key -----begin";
/// Builds name their own properties freely, so these count there too.
const PROPERTY_WORDS: &str = "pass pwd key login auth credential bearer";
/// A comment with a longer word may quote a secret.
const MAX_PROSE_WORD_BYTES: usize = 15;

/// What a tool has in the place of a token that the proxy adds.
pub(super) const PLACEHOLDER: &str = "added-outside-the-sandbox";
/// Bundler keeps a login under the name of its host, so only the settings that are known are kept.
const BUNDLER_SETTINGS: &str = "ALLOW_OFFLINE_INSTALL AUTO_INSTALL BIN CACHE_ALL CACHE_ALL_PLATFORMS CACHE_PATH CLEAN \
    DEPLOYMENT DISABLE_SHARED_GEMS DISABLE_VERSION_CHECK FORCE_RUBY_PLATFORM FROZEN GLOBAL_GEM_CACHE IGNORE_MESSAGES \
    JOBS NO_PRUNE ONLY PATH PATH__SYSTEM RETRY SSL_CA_CERT SSL_VERIFY_MODE TIMEOUT WITH WITHOUT";
const YARN_LOGINS: [&str; 2] = ["npmAuthToken", "npmAuthIdent"];

/// The text of the file called `name`, without its secrets.
pub(super) fn scrubbed(name: &str, text: &str) -> String {
    scrubbed_with(name, text, |_| None)
}

/// The same for `.yarnrc.yml`, with placeholders. Yarn makes no request that needs a login without one.
pub(super) fn with_placeholders(name: &str, text: &str) -> String {
    scrubbed_with(name, text, |line| {
        let (key, _) = line.split_once(':')?;
        let value = if key.trim() == YARN_LOGINS[1] {
            "user:"
        } else {
            ""
        };
        (YARN_LOGINS.contains(&key.trim())).then(|| format!("{key}: \"{value}{PLACEHOLDER}\"\n"))
    })
}

/// `instead` gives what takes the place of a line that sets a secret.
fn scrubbed_with(name: &str, text: &str, instead: impl Fn(&str) -> Option<String>) -> String {
    if name.ends_with(".xml") {
        return scrubbed_xml(text);
    }
    let mut kept = String::new();
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(mut line) = lines.next() {
        if name.ends_with(".bundle/config") && !is_bundler_setting(line) {
            continue;
        }
        if let Some(clean) = scrubbed_line(line) {
            kept += &clean;
            continue;
        }
        kept.extend(instead(line));
        // The value may go on in the next lines.
        let depth = indentation(line);
        let mut is_quoted = toggles_long_string(line);
        while let Some(next) = lines.next_if(|next| {
            let is_deeper = indentation(next) > depth && !next.contains("://");
            is_quoted || line.trim_end().ends_with('\\') || is_deeper
        }) {
            is_quoted ^= toggles_long_string(next);
            line = next;
        }
    }
    kept
}

fn is_bundler_setting(line: &str) -> bool {
    let Some((key, value)) = line
        .strip_prefix("BUNDLE_")
        .and_then(|it| it.split_once(": "))
    else {
        return matches!(line.trim(), "" | "---");
    };
    let value = value.trim_start_matches(['"', '\'']);
    BUNDLER_SETTINGS
        .split_whitespace()
        .any(|known| known == key)
        || (key.starts_with("MIRROR__")
            && ["http://", "https://"]
                .iter()
                .any(|it| value.starts_with(it)))
        || (key.starts_with("BUILD__") && value.starts_with("--"))
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn toggles_long_string(line: &str) -> bool {
    (line.matches("\"\"\"").count() + line.matches("\'\'\'").count()) % 2 == 1
}

/// Whether a build's property or script has any word that secrets go by.
pub(super) fn mentions_secret(text: &str) -> bool {
    has_word(text, SECRET_WORDS) || has_word(text, PROPERTY_WORDS)
}

pub(super) fn has_word(text: &str, words: &str) -> bool {
    // `cargo:token` only names a way to log in.
    let text = text.to_lowercase().replace("cargo:token", "");
    words.split(' ').any(|word| text.contains(word))
}

/// None if the line sets a secret.
fn scrubbed_line(line: &str) -> Option<String> {
    let content = line.trim();
    let is_prose = content.starts_with(['#', ';'])
        && !content.contains(['=', ':', '"', '\''])
        && (content.split(' ')).all(|word| word.len() <= MAX_PROSE_WORD_BYTES);
    let is_heading = content.starts_with('[') && content.ends_with(']') && !content.contains(':');
    if is_prose || is_heading {
        return Some(line.into());
    }
    let (clean, besides_urls) = without_url_secrets(line);
    if !has_word(&besides_urls, SECRET_WORDS) {
        return Some(clean);
    }
    let (setting, _comment) = line.split_once(" #")?;
    scrubbed_line(&format!("{setting}\n"))
}

/// `text` with clean URLs, and `text` with no URLs.
pub(super) fn without_url_secrets(text: &str) -> (String, String) {
    let (mut clean, mut besides, mut rest) = (String::new(), String::new(), text);
    while let Some((before, after)) = rest.split_once("://") {
        let end = after.find(|c: char| c.is_whitespace() || "\"'<".contains(c));
        let mut url = &after[..end.unwrap_or(after.len())];
        // Go separates its proxies in this way.
        if let Some(next) = url.find("://") {
            url = &url[..url[..next].rfind([',', '|']).unwrap_or(url.len())];
        }
        rest = &after[url.len()..];
        let has_login = |(login, _): &(&str, &str)| {
            let first = login.split('/').next().unwrap_or_default();
            let after_colon = first.rsplit_once(':').map(|(_, last)| last);
            // People leave a slash in a password unescaped.
            first == *login
                || first.contains('@')
                || after_colon.is_some_and(|port| port.parse::<u16>().is_err())
        };
        let logins = url
            .match_indices('@')
            .map(|(at, _)| (&url[..at], &url[at + 1..]));
        let last = logins
            .filter(has_login)
            .rfind(|(login, _)| !login.ends_with('/'));
        let url = last.map_or(url, |(_, address)| address);
        let (host, path) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
        // conda has its token after `/t/`.
        let is_secret = has_word(path, SECRET_WORDS) || path.contains("/t/");
        clean.extend([before, "://", host, if is_secret { "/" } else { path }]);
        besides += before;
        // npm puts the name of a setting after its registry's URL.
        besides += path.split_once(":_").map_or("", |_| path);
    }
    (clean + rest, besides + rest)
}

fn scrubbed_xml(text: &str) -> String {
    static PARTS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let value = r"(?:[^<]|<!--.*?-->|<!\[CDATA\[.*?\]\]>)*";
        let leaf = format!(r"<([\w.:-]+)(?:\s[^>]*[^/>])?\s*>{value}</[\w.:-]+\s*>");
        Regex::new(&format!(
            r"(?s)<!--.*?-->|<servers\b.*?</servers\s*>|{leaf}"
        ))
        .ok()
    });
    let keep_harmless = |found: &Captures<'_>| match found.get(1).map(|name| name.as_str()) {
        Some(name) if !mentions_secret(name) => found[0].to_owned(),
        _ => String::new(),
    };
    let kept = PARTS
        .as_ref()
        .map(|parts| parts.replace_all(text, keep_harmless));
    without_url_secrets(&kept.unwrap_or_default()).0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_addresses_stay() {
        for (name, text, expected) in [
            ("rc", "//h/:_authToken=abc\na=b\n", "a=b\n"),
            ("rc", "https://h/:_authToken=abc\n", ""),
            (
                "rc",
                "url = https://__token__:p/w@h/simple\n",
                "url = https://h/simple\n",
            ),
            (
                "rc",
                "url = https://abc@secret.test/@scope",
                "url = https://secret.test/@scope",
            ),
            (
                "rc",
                "url = https://h:80/a?token=abc",
                "url = https://h:80/",
            ),
            (
                "rc",
                "url = https://h/a # token: abc\n",
                "url = https://h/a\n",
            ),
            (
                "rc",
                "P=https://a:b@h,https://c:d@i,direct",
                "P=https://h,https://i,direct",
            ),
            (
                "rc",
                "# The token is elsewhere\n# token = \"abc\"\n",
                "# The token is elsewhere\n",
            ),
            (
                "rc",
                "token = \"\"\"\nabc\n\"\"\"\na = [\"cargo:token\"]",
                "a = [\"cargo:token\"]",
            ),
            ("rc", "npmAuthToken: >-\n  abc\na: b\n", "a: b\n"),
            (
                "settings.xml",
                "<s><!-- abc --><servers><server><id>a</id></server></servers><url>http://a:b@h/m</url><gpg.pass><![CDATA[<abc]]></gpg.pass></s>",
                "<s><url>http://h/m</url></s>",
            ),
        ] {
            assert_eq!(scrubbed(name, text), expected, "{text}");
        }
    }
}
