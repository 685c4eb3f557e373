//! What the name of a variable, an option or a setting says about its value.

/// A word of a name counts if it ends in one of these, as `PGPASSWORD` does.
const SECRET_ENDINGS: &str = "PASSWORD PASSWORDS PASSWD PASSPHRASE SECRET SECRETS TOKEN APIKEY \
    ACCESSKEY SECRETKEY PRIVATEKEY AUTHKEY SMTPPASS SSHPASS DBPASS";
const SECRET_WORDS: &str = "PASS PWD PW PAT PSK";
/// After one of these, `KEY` is no key of a table or a cache.
const BEFORE_KEY: &str = "API ACCESS SECRET PRIVATE MASTER ENCRYPTION SIGNING LICENSE AUTH ACCOUNT";
const HINTS: &str = "KEY KEYS TOKENS AUTH AUTHORIZATION CREDENTIAL CREDENTIALS CREDS SALT PEPPER \
    COOKIE SIGNATURE SIG";
/// A name that ends in one of these tells about something, as `TOKEN_TTL` does.
const DESCRIPTIONS: &str = "ID IDS NAME USER USERNAME EMAIL HOST PORT DOMAIN URL URI ENDPOINT FILE \
    PATH DIR HOME ROOT SOCK SOCKET FD STDIN COMMAND CMD HELPER TYPE MODE METHOD PROVIDER BACKEND \
    DRIVER STORE ALGORITHM FORMAT OUTPUT ENV REGION PROFILE PAGER BUCKET ARN TTL TIMEOUT LIFETIME \
    EXPIRY EXPIRES EXPIRATION IN SECONDS MINUTES HOURS DAYS MS LENGTH SIZE LIMIT COUNT ROUNDS \
    ENABLED DISABLED REQUIRED VERSION SHA COMMIT REV REVISION DIGEST CHECKSUM ISSUER AUDIENCE SCOPE";
/// A name that starts with one of these is a switch or a number, as `--no-password` is.
const SWITCHES: &str =
    "NO ASK WITH WITHOUT USE SHOW SKIP ALLOW ENABLE DISABLE REQUIRE HAS IS MAX MIN";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Says {
    /// The value is a secret, however weak.
    Secret,
    /// The value may be a secret, as with `CACHE_KEY`.
    Maybe,
    Nothing,
    /// The value is no secret, even if it looks random.
    Description,
}

pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|one| one.eq_ignore_ascii_case(word))
}

/// The words of `api-key`, `API_KEY_2` or `apiKey`, in capitals.
fn words(name: &str) -> Vec<String> {
    let (mut all, mut last) = (Vec::<String>::new(), ' ');
    for c in name.chars() {
        if c.is_ascii_alphabetic() {
            let goes_on =
                last.is_ascii_uppercase() || (last.is_ascii_lowercase() && c.is_ascii_lowercase());
            match all.last_mut().filter(|_| goes_on) {
                Some(word) => word.push(c.to_ascii_uppercase()),
                None => all.push(c.to_ascii_uppercase().into()),
            }
        }
        last = c;
    }
    all
}

pub(super) fn says(name: &str) -> Says {
    let words = words(name);
    let (Some(first), Some(last)) = (words.first(), words.last()) else {
        return Says::Nothing;
    };
    if is_among(DESCRIPTIONS, last)
        || is_among(SWITCHES, first)
        || name == "PWD"
        || name.starts_with("GIT_CONFIG_KEY_")
    {
        return Says::Description;
    }
    let is_secret = |word: &String| {
        is_among(SECRET_WORDS, word) || SECRET_ENDINGS.split(' ').any(|end| word.ends_with(end))
    };
    let is_key = |pair: &[String]| is_among(BEFORE_KEY, &pair[0]) && pair[1] == "KEY";
    let is_password = |word: &String| word.ends_with("PASSWORD");
    if is_secret(last) || words.iter().any(is_password) || words.windows(2).any(is_key) {
        Says::Secret
    } else if words.iter().any(|w| is_secret(w) || is_among(HINTS, w)) {
        Says::Maybe
    } else {
        Says::Nothing
    }
}
