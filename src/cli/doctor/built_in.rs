//! How the person's configuration falls behind the built-in one.

use std::path::Path;

use super::finding::Finding::{self, Failure, Fine, Warning};
use crate::cli::setup::Setup;
use crate::config::{Config, Gap, GapKind, is_earlier_copy};

/// Of entries that close nothing. Missing walls are all named.
const MAX_NAMED_CONVENIENCES: usize = 8;

pub(super) fn compare(setup: &Setup) -> Vec<Finding> {
    // The file is read again, since `--profiles` takes out profiles that it does not lack.
    let own = Config::load(setup.config_file.as_deref(), &setup.home);
    match own.and_then(|own| Ok((own, Config::built_in(&setup.home)?))) {
        Ok((own, built_in)) => findings(&own, &built_in, &setup.home),
        Err(error) => vec![Failure(error.to_string())],
    }
}

fn findings(own: &Config, built_in: &Config, home: &Path) -> Vec<Finding> {
    let Some(path) = &own.path else {
        return Vec::new();
    };
    let missing = own.missing_profiles(built_in);
    let missing = (!missing.is_empty())
        .then(|| format!("it lacks the built-in profiles: {}", missing.join(", ")));
    let gaps = own.gaps(built_in, home);
    let lines = missing.into_iter().chain(gaps.iter().map(describe));
    // In a file that extends the built-in one, each difference is the person's choice.
    if own.extends_built_in {
        return lines.map(Fine).collect();
    }
    let fix = match std::fs::read_to_string(path).is_ok_and(|text| is_earlier_copy(&text)) {
        true => "It is an unchanged earlier copy, which `mcp-wezterm init` replaces",
        false => "Add `EXTENDS: built-in` to it, and keep only your own changes",
    };
    let advice = format!("this file does not get the safer defaults of new releases. {fix}");
    [advice].into_iter().chain(lines).map(Warning).collect()
}

fn describe(gap: &Gap) -> String {
    let (key, mut entries) = (gap.key, gap.entries.clone());
    if gap.kind == GapKind::LacksConveniences && entries.len() > MAX_NAMED_CONVENIENCES {
        let more = entries.split_off(MAX_NAMED_CONVENIENCES).len();
        entries.push(format!("and {more} more"));
    }
    let how = match gap.kind {
        GapKind::LacksWalls | GapKind::LacksConveniences => "lacks these built-in entries",
        GapKind::OpensMore => "opens more than the built-in one",
        GapKind::Looser => "is looser than the built-in value",
    };
    let profiles = gap.profiles.join("`, `");
    format!("{key} of `{profiles}` {how}: {}", entries.join(", "))
}
