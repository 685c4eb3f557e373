//! The mark with which the title of each agent's tab starts.

/// Stands between the parts of a title.
pub(super) const DOT: &str = " · ";
/// How a viewer of an earlier release starts its titles.
const EARLIER_START: &str = "agent: ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Idle,
    Running,
    Failed,
    Jobs,
    /// A question of the policy's.
    Asking,
    /// A password, or a question of ssh's.
    NeedsYou,
}

impl Mark {
    const ALL: [Self; 6] = [
        Self::Idle,
        Self::Running,
        Self::Failed,
        Self::Jobs,
        Self::Asking,
        Self::NeedsYou,
    ];

    /// Two columns, in the fonts that come with WezTerm. Those that call the person are emoji, since
    /// nothing else gives a title a colour.
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "○ ",
            Self::Running => "● ",
            Self::Failed => "! ",
            Self::Jobs => "≡ ",
            Self::Asking => "❓",
            Self::NeedsYou => "🔑",
        }
    }
}

pub(super) fn is_agents_title(title: &str) -> bool {
    let is_marked = Mark::ALL
        .iter()
        .any(|mark| title.starts_with(mark.as_str()));
    (is_marked && title.contains(DOT)) || title.starts_with(EARLIER_START)
}

/// So that no name can pose as a state.
pub(super) fn without_marks(name: &str) -> String {
    let is_mark =
        |c: char| !c.is_ascii() && Mark::ALL.iter().any(|mark| mark.as_str().starts_with(c));
    name.replace(is_mark, "_")
}
