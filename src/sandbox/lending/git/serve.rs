//! The keeper's answer to one of git's stand-ins.

use std::io;

use super::forecast::Forecast;
use super::persons_git::{LOGIN_TIME, PersonsGit};
use super::refs::Refs;
use super::relay::Relays;
use super::remote::Remote;
use super::request::{Request, Route, Service};
use super::settings::Settings;
use super::{fetch, push};
use crate::permissions::{Connection, Lending, Network};
use crate::sandbox::lending::channel::Channel;
use crate::sandbox::lending::lender::Lender;
use crate::sandbox::refusals::Refusal;
use crate::sandbox::want::{Loan, Want};

const NO_LFS: &str = "the person's login to Git LFS (it is lent only to git's own fetch and push; GIT_LFS_SKIP_SMUDGE=1 checks out without the large files)";
/// What Git LFS says when it gets no login.
const LFS_SIGNS: [&str; 3] = [
    "batch response: Git credentials for",
    "batch response: Authentication required",
    "batch response: Authorization error",
];
const REDIRECTED: &str = "The requested URL returned error: 30";
const NO_PROMPTS: [&str; 4] = [
    "Host key verification failed",
    "Permission denied (",
    "Authentication failed",
    "terminal prompts disabled",
];

/// Over https, Git LFS meets no stand-in, so only what a command prints tells of it.
pub(in crate::sandbox) fn lfs_refusal(output: &str) -> Option<Refusal> {
    let is_refused = LFS_SIGNS.iter().any(|sign| output.contains(sign));
    is_refused.then(|| Refusal::Other {
        what: NO_LFS.into(),
        way: String::new(),
    })
}

pub(super) fn serve(lender: &Lender, channel: &Channel) -> io::Result<()> {
    let refuse = |why: String| channel.send(&Err::<(), _>(why));
    let (url, service, forecast) = match channel.receive()? {
        Request::Route { url } => return channel.send(&route(lender, &url)),
        Request::Connect {
            url,
            service,
            forecast,
        } => (url, service, forecast),
        Request::Lfs => {
            lender.note(NO_LFS.into(), "");
            return refuse("no login is lent to Git LFS".into());
        }
    };
    let Some(remote) = Remote::parse(&url).filter(|remote| !remote.is_on_this_machine()) else {
        return refuse(
            "a login is lent only for a plain ssh or https URL of another machine".into(),
        );
    };
    let (loan, agreed) = match admit(lender, &remote, service, forecast) {
        Ok(admitted) => admitted,
        Err(why) => return refuse(format!("the person's login is not lent for {url}: {why}")),
    };
    let settings = match Settings::read(lender, &remote) {
        Ok(settings) => settings,
        Err(why) => return refuse(why),
    };
    let relays = match Relays::open(&lender.permissions) {
        Ok(relays) => relays,
        Err(cause) => {
            return refuse(format!(
                "cannot make a folder for the remote's objects: {cause}"
            ));
        }
    };
    let mut git = PersonsGit {
        lender,
        loan,
        remote,
        settings,
        channel,
        folder: &relays.folder,
    };
    let refs = match git.check_version().and_then(|()| list_refs(&mut git)) {
        Ok(refs) => refs,
        Err(cause) => return refuse(cause.to_string()),
    };
    channel.send(&Ok::<_, String>(()))?;
    match service {
        Service::Fetch => fetch::serve(&git, &refs),
        Service::Push => push::serve(&git, &refs, agreed.as_ref()),
    }
}

/// Has the reading of the remote allowed, and records it. Returns the loan that has to hold for as long
/// as the connection is used, and the push that the person has said yes to meanwhile.
fn admit(
    lender: &Lender,
    remote: &Remote,
    service: Service,
    forecast: Option<Forecast>,
) -> Result<(Option<Loan>, Option<Forecast>), String> {
    // A user's name can be made to look like a host.
    let host = format!("The host is {}", remote.host);
    let details = vec![match service {
        Service::Fetch => host,
        Service::Push => {
            format!("{host}. A push reads the remote first; this yes allows no change")
        }
    }];
    let reading = Loan {
        lending: fetching(remote),
        details,
    };
    let may_read = || {
        lender.is_listed(&reading.lending)
            || lender.questions.has_yes(&Want::Lending(reading.clone()))
    };
    let forecast = forecast.filter(|_| service == Service::Push && !may_read());
    let Some(push) = forecast.as_ref().and_then(|it| it.loan(remote)) else {
        return lender.lend(&reading).map(|()| (Some(reading), None));
    };
    let is_asked = !lender.is_listed(&push.lending);
    lender.permit(&push)?;
    lender.record(&reading.lending)?;
    let lasting = lender.is_listed(&push.lending).then_some(push);
    Ok((lasting, forecast.filter(|_| is_asked)))
}

fn fetching(remote: &Remote) -> Lending {
    let remote = remote.url.clone();
    Lending::Fetch { remote }
}

/// A direct connection is judged like any other, so this decides nothing about what is allowed.
fn route(lender: &Lender, url: &str) -> Route {
    let (permissions, lookups) = (&lender.permissions, &lender.lookups);
    let remote = Remote::parse(url).filter(|remote| !remote.is_on_this_machine());
    let Some(remote) = remote.filter(|_| permissions.network != Network::None) else {
        return Route::Direct;
    };
    if !remote.is_https || lookups.is_lent(&fetching(&remote)) {
        return Route::Lent;
    }
    match Settings::read(lender, &remote) {
        Ok(settings) if settings.has_login => {}
        Ok(_) => return Route::Direct,
        Err(why) => {
            lender.note(format!("the person's login for {url} ({why})"), "");
            return Route::Direct;
        }
    }
    let to = Connection {
        host: remote.host,
        port: remote.port,
        private_address: None,
        program: None,
    };
    let is_allowed = permissions.network == Network::Any
        || permissions.allowed_domains.holds(&to)
        || lookups.is_granted(&to);
    if is_allowed {
        Route::DirectIfPublic
    } else {
        Route::Lent
    }
}

/// No redirect is followed, since it could lead the login anywhere. Forges often redirect to the same
/// URL with `.git`, so that is tried.
fn list_refs(git: &mut PersonsGit<'_>) -> io::Result<Refs> {
    let run = git.command(None, "ls-remote --symref --")?;
    let listed = run.args([&git.remote.url]).within(LOGIN_TIME).finish()?;
    let (is_redirected, url) = (
        listed.stderr.contains(REDIRECTED),
        git.remote.url.trim_end_matches('/'),
    );
    let advice = if listed.code == 0 {
        return Ok(Refs::parse(&String::from_utf8_lossy(&listed.stdout)));
    } else if is_redirected && !url.ends_with(".git") {
        git.remote.url = format!("{url}.git");
        return list_refs(git);
    } else if is_redirected {
        "\nA lent login follows no redirect. Use the repository's present URL"
    } else if NO_PROMPTS.iter().any(|sign| listed.stderr.contains(sign)) {
        "\nIt cannot prompt. Have the person run `git ls-remote` on this URL once, so that the host is known and their key or password is at hand"
    } else {
        ""
    };
    Err(io::Error::other(format!(
        "{}{advice}",
        git.failure(&listed)
    )))
}
