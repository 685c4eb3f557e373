//! The notes that keep a project's own home and `/tmp` from passing for the person's.

use std::path::Path;

use super::landings::{Landing, Watch};
use super::note::View;
use super::settings;
use super::ways::{Entry, argument, shown, way_to_write};
use crate::paths::{is_below, real};
use crate::permissions::{PathSet, Permissions};
use crate::text::inert;

pub(super) fn compose(permissions: &Permissions, view: &View<'_>, watch: &Watch) -> Vec<String> {
    let is_settings = |landing: &Landing| {
        let name = view
            .covered_home
            .and_then(|home| landing.seen.strip_prefix(home).ok());
        settings::names().find(|known| name == Some(known.as_ref()))
    };
    let mut landings = watch.landings();
    let new_settings: Vec<_> = landings.iter().filter_map(is_settings).collect();
    landings.retain(|landing| is_settings(landing).is_none());
    let mut all = Vec::from_iter(of_landings(permissions, &landings));
    all.extend(of_settings(view, new_settings));
    all.extend(of_shadow(permissions, view, watch));
    all.extend(of_missing_home(permissions, view));
    all
}

/// Says where the files really are that a command has written in the project's own home or `/tmp`.
fn of_landings(permissions: &Permissions, landings: &[Landing]) -> Option<String> {
    let places = landings.iter().map(|Landing { seen, real }| {
        format!(
            "{} is really {}",
            shown(seen),
            inert(&real.to_string_lossy())
        )
    });
    let places = places.reduce(|all, next| format!("{all}, and {next}"))?;
    let home = real(&permissions.home);
    let in_home = landings
        .iter()
        .find(|landing| landing.seen.starts_with(&home));
    let way = in_home.map(|Landing { seen, real }| {
        let entry = if real.is_dir() {
            Entry::Folder
        } else {
            Entry::File
        };
        match way_to_write(seen, entry, permissions) {
            way if way.is_empty() => ". The person's own home is unchanged".into(),
            way => format!(". The person's own home is unchanged. To write there, {way}"),
        }
    });
    Some(format!(
        "this project's sandbox has its own home and /tmp, so for programs outside it {places}{}",
        way.unwrap_or_default()
    ))
}

/// Says what becomes of the edits of settings. `new` are the files of which the person has none.
fn of_settings(view: &View<'_>, new: Vec<&str>) -> Vec<String> {
    let (copies, Some(own)) = (&view.layout.copies, &view.layout.own_home) else {
        return Vec::new();
    };
    let changed = copies.touched(own).chain(new).filter_map(|name| {
        let file = own.folder.join(name);
        if file.symlink_metadata().is_ok_and(|found| found.len() > 0) {
            return own.is_edited(name.as_ref()).then(|| format!(
                "the change to ~/{name} is in this project's own copy, {}, and holds in its sandbox until that is removed. The person's own settings are unchanged. To change those, send the command to exec_once with `unconfined: true`",
                inert(&file.to_string_lossy())
            ));
        }
        Some(format!(
            "~/{name} was this project's own copy of the person's settings, and the next command gets a fresh one"
        ))
    });
    let set_aside = std::mem::take(&mut *copies.unreported()).into_iter().map(|(name, aside)| format!(
        "the person has changed their ~/{name} where this project had edited its own copy, so their version holds now. The edited one is {}",
        inert(&aside.to_string_lossy())
    ));
    set_aside.chain(changed).collect()
}

/// Says so if the command names a file in the project's home that hides one of the person's.
fn of_shadow(permissions: &Permissions, view: &View<'_>, watch: &Watch) -> Option<String> {
    let home = view.covered_home?;
    let is_persons = |seen: &&Path| {
        // Tools keep dot folders in both homes, as they should.
        let is_tools = || {
            seen.strip_prefix(home)
                .is_ok_and(|name| name.as_os_str().as_encoded_bytes().starts_with(b"."))
        };
        seen.starts_with(home)
            && (seen.is_file() || (seen.is_dir() && !is_tools()))
            && !PathSet::new(permissions.hidden.iter().map(real)).holds(&real(seen))
    };
    let seen = watch.unchanged().find(is_persons)?;
    Some(format!(
        "in this project's sandbox, {} is the project's own, and hides the person's of that name. To read theirs, {}",
        shown(seen),
        argument("read_paths", seen)
    ))
}

/// Says so if an opened folder keeps the project's home from being mounted.
fn of_missing_home(permissions: &Permissions, view: &View<'_>) -> Option<String> {
    if !view.is_isolated || view.covered_home.is_some() {
        return None;
    }
    let (home, own) = (real(&permissions.home), view.layout.own_home.as_ref()?);
    let mut hidden = view.layout.hidden_by_landlock(permissions);
    hidden.retain(|path| path.starts_with(&home));
    hidden.push(home);
    let opened = permissions.opened(false).find(|opened| {
        hidden
            .iter()
            .any(|path| is_below(path, std::slice::from_ref(opened)))
    })?;
    Some(format!(
        "{} is open and holds hidden paths, so ~ is the person's home here, and cannot be written. This project's own home is {}. To have it at ~ again, open a narrower path instead",
        shown(opened),
        inert(&own.folder.to_string_lossy())
    ))
}
