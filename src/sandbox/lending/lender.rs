//! Decides each use of a login, and records it.

use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, PoisonError};

use crate::permissions::{Allowed, Lending, Network, Permissions};
use crate::sandbox::lookups::{Borrower, Lookups};

use crate::sandbox::questions::Questions;
use crate::sandbox::refusals::{Refusal, Refusals};
use crate::sandbox::want::{Loan, OPEN_NETWORK, Want};

/// Only a workspace has one.
pub(crate) struct Lender {
    pub(in crate::sandbox) permissions: Permissions,
    /// Where its commands can write, without symlinks.
    pub(in crate::sandbox) writable: Vec<PathBuf>,
    pub(in crate::sandbox) lookups: Arc<dyn Lookups>,
    pub(in crate::sandbox) questions: Arc<Questions>,
    refusals: Refusals,
    borrower: Mutex<Borrower>,
    /// What [`Self::lend_again`] has recorded for the present command.
    recorded: Mutex<Vec<Lending>>,
    /// How many stand-ins are being served.
    pub(super) served: AtomicUsize,
}

impl Lender {
    pub(in crate::sandbox) fn new(
        permissions: &Permissions,
        writable: &[PathBuf],
        lookups: &Arc<dyn Lookups>,
        questions: &Arc<Questions>,
        refusals: &Refusals,
    ) -> Arc<Self> {
        Arc::new(Self {
            permissions: permissions.clone(),
            writable: writable.into(),
            lookups: Arc::clone(lookups),
            questions: Arc::clone(questions),
            refusals: refusals.clone(),
            borrower: Mutex::default(),
            recorded: Mutex::default(),
            served: AtomicUsize::new(0),
        })
    }

    /// Later uses are recorded as those of this command.
    pub(crate) fn begin_command(&self, borrower: Borrower) {
        *self.borrower.lock().unwrap_or_else(PoisonError::into_inner) = borrower;
        (self.recorded.lock().unwrap_or_else(PoisonError::into_inner)).clear();
    }

    /// To be called before each use of a login. It blocks while the person is asked. An error is a
    /// clause, such as "the person said no", and is in the command's note already.
    pub(in crate::sandbox) fn lend(&self, loan: &Loan) -> Result<(), String> {
        self.permit(loan)?;
        self.record(&loan.lending)
    }

    /// The same for a use that a command makes many times over, and that is recorded once.
    pub(in crate::sandbox) fn lend_again(&self, loan: &Loan) -> Result<(), String> {
        self.permit(loan)?;
        let mut recorded = self.recorded.lock().unwrap_or_else(PoisonError::into_inner);
        if !recorded.contains(&loan.lending) {
            self.record(&loan.lending)?;
            recorded.push(loan.lending.clone());
        }
        Ok(())
    }

    /// Whether a `remember` or an `always` covers it. Only [`Self::permit`] allows it.
    pub(in crate::sandbox) fn is_listed(&self, lending: &Lending) -> bool {
        let login = lending.clone();
        self.lookups.is_listed(&Allowed::Lending { login })
    }

    /// The first half of [`Self::lend`].
    pub(in crate::sandbox) fn permit(&self, loan: &Loan) -> Result<(), String> {
        if loan.lending.needs_network() && self.permissions.network == Network::None {
            return Err(self.refuse(&loan.lending, "the profile has NETWORK: none", OPEN_NETWORK));
        }
        let is_granted = || self.lookups.is_lent(&loan.lending);
        self.questions.ask(&Want::Lending(loan.clone()), is_granted)
    }

    /// The second half. A use that cannot be recorded must not happen.
    pub(in crate::sandbox) fn record(&self, lending: &Lending) -> Result<(), String> {
        let borrower = (self.borrower.lock())
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        if let Err(cause) = self.lookups.record_lending(lending, &borrower) {
            let why = format!("the audit log cannot be written: {cause}");
            return Err(self.refuse(lending, &why, "have the person make it writable"));
        }
        self.questions.tell_of_lending(lending);
        Ok(())
    }

    fn refuse(&self, lending: &Lending, why: &str, way: &str) -> String {
        self.note(format!("the person's login to {lending} ({why})"), way);
        why.into()
    }

    /// For the command's note: what was refused, and the way on. That is empty if only `unconfined` would do.
    pub(in crate::sandbox) fn note(&self, what: String, way: &str) {
        let way = way.into();
        self.refusals.add(Refusal::Other { what, way });
    }
}
