//! The `A` of `--agent`.

use std::collections::BTreeSet;
use std::fs;

use super::setup::Failure;
use crate::error::Code;
use crate::store::{StateFolder, agents, audit};
use crate::text::{excerpt, nearest};

const MAX_NAMED: usize = 40;

/// Fails, and names the labels, unless an agent has or once had this one.
pub(super) fn check(state: &StateFolder, label: Option<&str>) -> Result<(), Failure> {
    let Some(label) = label.filter(|label| !agents::is_known(state, label)) else {
        return Ok(());
    };
    let files = fs::read_dir(state.agents()).into_iter().flatten().flatten();
    let registered = files.filter_map(|file| file.file_name().into_string().ok());
    let (decisions, _) = audit::read(&state.audit_file())?;
    let recorded = decisions.into_iter().filter_map(|it| it.agent);
    let known: BTreeSet<_> = registered.chain(recorded).collect();
    if known.contains(label) {
        return Ok(());
    }
    let mut labels: Vec<_> = known.iter().map(String::as_str).collect();
    let likely = nearest(label, &labels);
    labels.sort_by_key(|it| Some(*it) != likely);
    let named: Vec<_> = labels
        .iter()
        .take(MAX_NAMED)
        .map(|it| excerpt(it))
        .collect();
    let advice = match (named.join(", "), labels.len() - named.len()) {
        _ if named.is_empty() => {
            "No agent has made a call yet; set STATE_FILE if the server has another".into()
        }
        (named, 0) => format!("The labels are: {named}"),
        (named, more) => format!("The labels are: {named}, and {more} more"),
    };
    let message = format!("there is no agent `{}`. {advice}", excerpt(label));
    Err(Code::InvalidArgument.because(message).into())
}
