//! What the policy answers.

pub const APPROVED_RULE: &str = "approved always";

/// Ordered from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Confirm,
    Deny,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Confirm => "confirm",
            Self::Deny => "deny",
        }
    }
}

/// What the answer "always" would approve.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Always {
    #[default]
    NotOffered,
    /// Any command that starts with one of these.
    Prefixes(Vec<String>),
    /// This same text, in this folder, with the same variables and standard input.
    ExactCommand,
}

#[derive(Clone, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    /// One sentence that names the deciding part and the rule.
    pub reason: String,
    /// The rule alone. It holds no text from the command, because it goes to traces.
    pub rule: String,
    /// The program of the `DENYLIST` entry that has decided, if one has.
    pub denied_program: Option<String>,
    /// Some part is not covered by the allow list.
    pub beyond_allow_list: bool,
    /// Base names of the first programs, without repeats.
    pub programs: Vec<String>,
    /// Base names of the first programs in the parts that need a yes, in order, without repeats.
    pub unapproved_programs: Vec<String>,
    /// There are more programs than `programs` holds, or one whose name cannot be told.
    pub has_other_programs: bool,
    pub always: Always,
    /// Starts a shell, interpreter or remote login that would take further typed input.
    pub interactive: bool,
}

impl Judgement {
    /// It is allowed because of a yes that the person gave earlier.
    pub fn rests_on_grant(&self) -> bool {
        self.verdict == Verdict::Allow && self.rule == APPROVED_RULE
    }

    /// The person approved this very command. That answers a question, and lifts no refusal.
    pub fn approve_exactly(&mut self) {
        if self.verdict == Verdict::Confirm && self.always != Always::NotOffered {
            self.verdict = Verdict::Allow;
            self.rule = APPROVED_RULE.into();
            self.reason = "this exact command was approved always in this folder".into();
            self.always = Always::NotOffered;
            self.unapproved_programs.clear();
        }
    }
}
