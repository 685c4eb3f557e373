//! Signatures by ssh keys.
//!
//! A key's file is not opened before a yes, and has to lie where agents cannot write. A public key is shown
//! by its fingerprint, and the person's ssh-agent signs. With a key or an ssh-agent of the command's own,
//! `ssh-keygen` runs inside the walls, and nothing is asked.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::armor::{PublicKey, is_ssh_signature};
use super::call::SshCheck;
use super::errand::{Errand, READING_TIME, SIGNING_TIME, not_signed};
use super::failure::Failure;
use super::request::Reply;
use super::settings::{Named, words_of};
use crate::environment::variable;
use crate::permissions::KeyKind;
use crate::text::{expand_home, inert, misleads, quote};

const PROGRAM: &str = "ssh-keygen";
const MAX_SIGNATURE_BYTES: u64 = 64 << 10;
const MAX_PATH_BYTES: usize = 512;

/// `public_key` is what the command has read in `file`, and `agent` its own ssh-agent.
pub(super) fn sign(
    errand: &Errand<'_>,
    file: &Path,
    public_key: Option<&str>,
    agent: Option<&Path>,
    object: &[u8],
) -> Result<Reply, Failure> {
    let settings = errand.settings()?;
    let path = file.to_string_lossy();
    let named = settings.naming(|value| expand_home(value.as_ref(), errand.home()) == file);
    let is_named = matches!(named, Named::ByPerson | Named::ByRepository);
    let is_key_file = (is_named || file.starts_with(errand.home().join(".ssh")))
        && path.len() <= MAX_PATH_BYTES
        && !path.contains(misleads)
        && errand.is_plainly_persons(file);
    // Any other file is never opened here. An agent may hold the key whose public half it shows.
    let literal = match public_key.and_then(PublicKey::parse) {
        _ if is_key_file => None,
        None => return Err(Failure::NotAKeyFile(inert(&path))),
        Some(_)
            if agent.is_some_and(|own| {
                variable("SSH_AUTH_SOCK").is_none_or(|theirs| theirs != own)
            }) =>
        {
            return Ok(Reply::NotThePersons);
        }
        literal => literal,
    };
    let (key, named) = match &literal {
        Some(key) if !is_named => (
            key.fingerprint(),
            settings.naming(|value| literal_in(value).as_ref() == Some(key)),
        ),
        Some(key) => (key.fingerprint(), named),
        None => (path.to_string(), named),
    };
    let name = settings.ssh_program.as_deref().unwrap_or(PROGRAM);
    let scratch = errand.scratch()?;
    let mut signer = errand.program_with(name, &[], &scratch)?;
    errand.borrow(KeyKind::Ssh, &key, named, object)?;

    signer.command.args(["-Y", "sign", "-n", "git", "-f"]);
    let unlock = match &literal {
        Some(key) => {
            signer
                .command
                .arg(scratch.write("key", key.line().as_bytes())?)
                .arg("-U");
            "ssh-add".into()
        }
        None => {
            signer.command.arg(file);
            format!(
                "ssh-add {}",
                quote(path.strip_suffix(".pub").unwrap_or(&path))
            )
        }
    };
    signer.command.arg(scratch.write("object", object)?);
    let ended = signer.run(SIGNING_TIME)?;
    let lacks_agent = name == PROGRAM && variable("SSH_AUTH_SOCK").is_none();
    let mut signature = String::new();
    let read = File::open(scratch.0.join("object.sig")).and_then(|file| {
        file.take(MAX_SIGNATURE_BYTES)
            .read_to_string(&mut signature)
    });
    if ended.code == 0 && read.is_ok() && is_ssh_signature(&signature) {
        return Ok(Reply::success(signature, ""));
    }
    Err(match not_signed(name, ended, &key, &unlock) {
        Failure::Locked { key, .. } if lacks_agent => Failure::NoAgent(key),
        Failure::NoKey(_, key) if lacks_agent && literal.is_some() => Failure::NoAgent(key),
        other => other,
    })
}

/// The person's list of signers is usually in `~/.ssh`, where commands cannot read it.
pub(super) fn verify(
    errand: &Errand<'_>,
    signers: &Path,
    signature: &str,
    check: &SshCheck,
    object: &[u8],
) -> Result<Reply, Failure> {
    let settings = errand.settings()?;
    if settings.allowed_signers.as_deref() != Some(signers) || !errand.is_persons(signers) {
        return Ok(Reply::NotThePersons);
    }
    if !is_ssh_signature(signature) {
        return Err(Failure::NotASignature);
    }
    let scratch = errand.scratch()?;
    let mut checker = errand.program_with(PROGRAM, object, &scratch)?;
    match &check.principal {
        None => checker.command.args(["-Y", "find-principals"]),
        // In one word with its option, so that it cannot pass for another.
        Some(principal) if !principal.is_empty() => {
            checker
                .command
                .args(["-Y", "verify", "-n", "git", &format!("-I{principal}")])
        }
        Some(_) => return Err(Failure::NotASignature),
    };
    let signature = scratch.write("signature", signature.as_bytes())?;
    checker
        .command
        .arg("-f")
        .arg(signers)
        .arg("-s")
        .arg(signature)
        .args(check.time_option());
    // git leaves out a list of revoked keys that it cannot see.
    if let Some(revoked) = settings
        .revoked
        .filter(|file| check.principal.is_some() && file.exists())
    {
        checker.command.arg("-r").arg(revoked);
    }
    let ended = checker.run(READING_TIME)?;
    if ended.code == 0 {
        return Ok(Reply::success(
            String::from_utf8_lossy(&ended.stdout).into(),
            "",
        ));
    }
    let stderr = match (&check.principal, ended.kept_from) {
        (_, Some(why)) => format!("Could not verify signature: {why}.\n"),
        (None, _) => "No principal matched.\n".into(),
        (Some(_), _) => {
            "Could not verify signature: it is bad, or its key is revoked or out of date.\n".into()
        }
    };
    Ok(Reply::Done {
        is_success: false,
        stdout: String::new(),
        stderr,
    })
}

/// Runs the person's `gpg.ssh.defaultKeyCommand`. Only a public key comes of it.
pub(super) fn default_key(errand: &Errand<'_>) -> Result<Reply, Failure> {
    let words = words_of(&errand.settings()?.key_command.unwrap_or_default());
    let (name, arguments) = words.split_first().ok_or(Failure::NoDefaultKey)?;
    let mut program = errand.program(name)?;
    program.command.args(arguments);
    let ended = program.run(READING_TIME)?;
    let key = literal_in(&String::from_utf8_lossy(&ended.stdout)).filter(|_| ended.code == 0);
    let key = key.ok_or(Failure::NoDefaultKey)?;
    Ok(Reply::success(format!("key::{}", key.line()), ""))
}

fn literal_in(value: &str) -> Option<PublicKey> {
    PublicKey::parse(value.strip_prefix("key::").unwrap_or(value))
}
