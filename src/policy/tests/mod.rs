//! The tables here are model-labelled. Their commands are judged and never run; only
//! `differential` runs anything, and only its own stub programs.

mod always;
mod arguments;
mod assignments;
mod denying;
mod differential;
mod generator;
mod judgements;
mod paths;
mod reading;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Dialect, Judgement, Place, Request, Rules, TooLarge, Verdict, judge};
use crate::permissions::Permissions;

const REFERENCE_ALLOW: &str = "ls,cat,grep,df,du,hostnamectl,systemctl status,journalctl -n,\
    ip addr,ip route,curl,wget,ping";
const REFERENCE_DENY: &str =
    "rm -rf /,mkfs,dd if=/dev,:(){:|:&};:,systemctl restart,systemctl stop,shutdown,reboot";
const EVERYDAY_ALLOW: &str = "pwd,echo,printf,head,tail,wc,sort,uniq,cut,tr,find,stat,file,which,\
    date,whoami,id,uname,hostname,ps,free,uptime,diff,seq,sleep,true,false,test,[,basename,dirname,\
    realpath,git status,git log,git diff,git show,sed,awk,tar,rg,env,xargs,timeout,read,command";

/// A profile and the circumstances of a request.
#[derive(Clone)]
struct Setting {
    allow: Vec<String>,
    deny: Vec<String>,
    paths: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    writes: bool,
    confirm: bool,
    cwd: Option<PathBuf>,
    /// `None` on a remote host.
    home: Option<PathBuf>,
    env: BTreeMap<String, String>,
    approved: Vec<String>,
    dialect: Dialect,
}

fn list<T: for<'a> From<&'a str>>(entries: &str) -> Vec<T> {
    entries.split(',').map(T::from).collect()
}

impl Setting {
    /// The `ops` profile of the reference config, with more everyday programs allowed.
    fn ops() -> Self {
        Self {
            allow: [list(REFERENCE_ALLOW), list(EVERYDAY_ALLOW)].concat(),
            deny: list(REFERENCE_DENY),
            paths: list("/"),
            protected: Vec::new(),
            writes: true,
            confirm: true,
            cwd: Some("/etc".into()),
            home: Some("/home/user".into()),
            env: BTreeMap::new(),
            approved: Vec::new(),
            dialect: Dialect::Bash,
        }
    }

    fn read_only() -> Self {
        Self {
            paths: list("/home,/etc,/var/log"),
            writes: false,
            ..Self::ops()
        }
    }

    fn zsh(self) -> Self {
        Self {
            dialect: Dialect::Zsh,
            ..self
        }
    }

    fn allowing(mut self, entries: &str) -> Self {
        self.allow.append(&mut list(entries));
        self
    }

    fn rules(&self) -> Rules {
        Rules::new(Permissions {
            allow: self.allow.clone(),
            deny: self.deny.clone(),
            allowed_paths: self.paths.clone(),
            writes: self.writes,
            confirm: self.confirm,
            own_files: self.protected.clone(),
            ..Permissions::default()
        })
    }

    fn try_judge(&self, text: &str) -> Result<Judgement, TooLarge> {
        let local = |home| Place::Local {
            home: Path::new(home),
            path: "/usr/bin:/bin",
        };
        let request = Request {
            text,
            cwd: self.cwd.as_deref(),
            env: &self.env,
            dialect: self.dialect,
            place: self.home.as_ref().map_or(Place::Remote, local),
            approved: &self.approved,
        };
        judge(&self.rules(), &request)
    }

    fn judge(&self, text: &str) -> Judgement {
        self.try_judge(text).expect("the text is within the limits")
    }

    /// Checks every line of `table`, in which `⏎` is a newline.
    #[track_caller]
    fn expect(&self, verdict: Verdict, table: &str) {
        let wrong = rows(table).filter_map(|text| {
            let found = self.judge(&text);
            (found.verdict != verdict).then(|| format!("{text:?}: {}", found.reason))
        });
        let wrong: Vec<_> = wrong.collect();
        assert!(wrong.is_empty(), "not {verdict:?}:\n{}", wrong.join("\n"));
    }
}

fn rows(table: &str) -> impl Iterator<Item = String> {
    let lines = table.split('\n').map(|line| line.trim_matches(' '));
    lines
        .filter(|line| !line.is_empty())
        .map(|line| line.replace('⏎', "\n"))
}

#[test]
fn every_reference_case_holds_in_both_dialects() {
    let table = include_str!("../../../tests/data/policy-cases.tsv");
    let cases: Vec<_> = rows(table).filter(|row| !row.starts_with('#')).collect();
    assert_eq!(cases.len(), 106);
    for case in cases {
        let fields: Vec<_> = case.splitn(3, '\t').collect();
        for (mut setting, expected) in [Setting::read_only(), Setting::ops()]
            .into_iter()
            .zip(&fields)
        {
            setting.allow = list(REFERENCE_ALLOW);
            for setting in [setting.clone(), setting.zsh()] {
                let found = setting.judge(fields[2]);
                assert_eq!(
                    found.verdict.as_str(),
                    *expected,
                    "{case}: {}",
                    found.reason
                );
            }
        }
    }
}

#[test]
fn the_lists_spelled_here_are_those_of_the_reference_config() {
    let config = include_str!("../../../tests/data/reference-config.yaml");
    let lists = config.split("profiles:").next().unwrap_or_default();
    let entries: Vec<_> = lists.split('"').skip(1).step_by(2).collect();
    assert_eq!(
        entries.join(","),
        format!("{REFERENCE_ALLOW},{REFERENCE_DENY}")
    );
}
