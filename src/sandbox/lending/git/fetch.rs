//! Plays the remote of a fetch, in version 2 of git's protocol. Only what is asked for is fetched.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, BufReader, Write};

use super::packets::{Section, packet, section};
use super::persons_git::PersonsGit;
use super::refs::{Refs, is_id};
use super::relay::Relay;

/// What `--unshallow` asks for.
const WHOLE_HISTORY: u32 = 0x7fff_ffff;

pub(super) fn serve(git: &PersonsGit<'_>, refs: &Refs) -> io::Result<()> {
    converse(git, refs).or_else(|cause| (&git.channel.0).write_all(&packet(format!("ERR {cause}"))))
}

fn converse(git: &PersonsGit<'_>, refs: &Refs) -> io::Result<()> {
    let (mut to_git, mut from_git) = (&git.channel.0, BufReader::new(&git.channel.0));
    let format = format!("object-format={}", refs.object_format());
    to_git.write_all(&section([
        "version 2",
        "ls-refs",
        "fetch=shallow filter",
        &format,
    ]))?;
    let (mut relay, mut brought) = (None, HashSet::new());
    while let Some(request) = Section::read(&mut from_git)? {
        if request.has("command=ls-refs") {
            to_git.write_all(&listing(refs, &request))?;
            continue;
        }
        if !request.has("command=fetch") || !request.values("want").all(is_id) {
            return Err(io::Error::other(
                "a login is lent only to list refs and to fetch",
            ));
        }
        let (relay, depth) = match &relay {
            Some(chosen) => chosen,
            None => relay.insert(choose_relay(git, refs, &request)?),
        };
        // git repeats its wants in each round.
        let wants = request.values("want");
        let new: BTreeSet<_> = wants.filter(|id| brought.insert(id.to_string())).collect();
        relay.bring(git, refs, &new, *depth)?;
        git.command(None, "upload-pack --stateless-rpc --strict")?
            .args([&relay.path])
            .env("GIT_PROTOCOL", "version=2")
            .reading(&request.bytes)?
            .writing_to_the_channel()?
            .output()?;
    }
    Ok(())
}

/// A shallow fetch must not download the whole history. With the relay comes the depth to fetch into it.
fn choose_relay(
    git: &PersonsGit<'_>,
    refs: &Refs,
    request: &Section,
) -> io::Result<(Relay, Option<u32>)> {
    let depth = request
        .values("deepen")
        .find_map(|depth| depth.parse().ok());
    let is_shallow =
        depth.is_some_and(|depth| depth < WHOLE_HISTORY) && !request.has("deepen-relative");
    Ok(match is_shallow && !Relay::exists(git, refs) {
        true => (Relay::temporary(git, refs)?, depth),
        false => (Relay::lasting(git, refs)?, None),
    })
}

fn listing(refs: &Refs, request: &Section) -> Vec<u8> {
    let starts: Vec<_> = request.values("ref-prefix").collect();
    let (peels, shows_targets) = (request.has("peel"), request.has("symrefs"));
    let is_wanted =
        |name: &str| starts.is_empty() || starts.iter().any(|start| name.starts_with(start));
    let wanted = refs.0.iter().filter(|(name, _)| is_wanted(name));
    section(wanted.map(|(name, entry)| {
        let mut line = format!("{} {name}", entry.id);
        line.extend(
            (entry.target.iter().filter(|_| shows_targets))
                .map(|to| format!(" symref-target:{to}")),
        );
        line.extend((entry.peeled.iter().filter(|_| peels)).map(|id| format!(" peeled:{id}")));
        line
    }))
}
