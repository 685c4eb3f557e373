//! `mcp-wezterm doctor`.

mod built_in;
mod finding;
mod walls;

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use tokio::net::TcpStream;

use self::finding::Finding::{self, Failure, Fine, Warning};
use super::clients::standing::{self, Standing};
use super::setup::{Outcome, Setup, runtime};
use crate::approval::assess::this_machine;
use crate::approval::zenity;
use crate::config::{Config, ConfirmMethod};
use crate::environment::{find_program, has_display, own_command, variable};
use crate::login::{command_path, skipped_file};
use crate::permissions::{CallFacts, Grants, Permissions};
use crate::telemetry;
use crate::text::inert;
use crate::wezterm::{Wezterm, why_unusable};

const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
const OLDEST_BASH: (u32, u32) = (4, 4);

/// Exits with 1 only for what keeps the server from working.
pub(super) fn run(setup: &Setup) -> Outcome {
    let findings = match setup.config() {
        Ok(config) => runtime()?.block_on(examine(setup, &config)),
        Err(error) => vec![("config", Failure(error.to_string()))],
    };
    for (subject, finding) in &findings {
        let (level, text) = match finding {
            Fine(text) => ("ok", text),
            Warning(text) => ("warn", text),
            Failure(text) => ("FAIL", text),
        };
        writeln!(io::stdout(), "{level:<5}{subject:<12}{}", inert(text))?;
    }
    Ok(ExitCode::from(u8::from(
        findings
            .iter()
            .any(|(_, finding)| matches!(finding, Failure(_))),
    )))
}

async fn examine(setup: &Setup, config: &Config) -> Vec<(&'static str, Finding)> {
    let path = command_path().await;
    let program = |name: &str, missing: Finding| {
        find_program(name, path).map_or(missing, |found| Fine(found.display().to_string()))
    };
    let source = config.path.as_ref().map_or(
        "built in; `mcp-wezterm init` writes one that you can change".into(),
        |path| path.display().to_string(),
    );
    let shell = config.shell.program();
    let mut findings = vec![("config", Fine(source))];
    findings.extend(
        built_in::compare(setup)
            .into_iter()
            .map(|finding| ("config", finding)),
    );
    findings.extend(skipped_file().map(|file| {
        let advice = format!("your start files use {}, which agents can write, so the server reads them for PATH without it. Your own shells still run it: move it out of the project, or add it to PROTECTED_PATHS", file.display());
        ("shell", Warning(advice))
    }));
    let machine = this_machine(&setup.state, &setup.home);
    for profile in &config.profiles {
        let (call, grants) = (CallFacts::default(), Grants::default());
        let permissions = Permissions::resolve(config, profile, &machine, call, &grants);
        let open = [
            walls::exposure(profile, &permissions),
            walls::left_open(profile, &permissions),
        ];
        findings.extend(
            open.into_iter()
                .flatten()
                .map(|finding| ("profile", finding)),
        );
    }
    findings.extend([
        ("state", state(setup)),
        (
            "shell",
            program(
                shell,
                Failure(format!(
                    "{shell} is not on PATH. Install it, or change SHELL"
                )),
            ),
        ),
        ("bash", bash()),
        ("wezterm", wezterm(setup, config).await),
    ]);
    findings.extend(
        walls::confinement(config, &machine)
            .into_iter()
            .map(|finding| ("confinement", finding)),
    );
    if config
        .profiles
        .iter()
        .any(|profile| profile.confirm_methods.contains(&ConfirmMethod::Zenity))
    {
        findings.extend([
            ("display", display()),
            (
                "zenity",
                program("zenity", Warning(zenity::NOT_INSTALLED.into())),
            ),
        ]);
    }
    let ssh = match config.ssh_config.as_ref().filter(|file| !file.exists()) {
        Some(file) => Warning(format!(
            "SSH_CONFIG names {}, which does not exist. Create it, or remove the key",
            file.display()
        )),
        None => program(
            "ssh",
            Warning("ssh is not on PATH, so `host` will not work. Install OpenSSH's client".into()),
        ),
    };
    findings.extend([("ssh", ssh), ("otlp", collector().await)]);
    findings.extend(
        standing::of_all(&setup.home)
            .into_iter()
            .map(|standing| match standing {
                Standing::Exclusive(text) => ("client", Fine(text)),
                Standing::Bypassed(text) => ("client", Warning(text)),
            }),
    );
    findings
}

/// Jobs need it whatever `SHELL` is.
fn bash() -> Finding {
    let (major, minor) = OLDEST_BASH;
    let said = own_command("bash")
        .and_then(|mut bash| bash.arg("--version").env("LC_ALL", "C").output().ok());
    let version = said.and_then(|said| {
        let text = String::from_utf8(said.stdout).ok()?;
        let mut numbers = text
            .split_once("version ")?
            .1
            .split(|c: char| !c.is_ascii_digit());
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    });
    match version {
        Some(found @ (first, second)) if found >= OLDEST_BASH => {
            Fine(format!("version {first}.{second}"))
        }
        Some((first, second)) => Failure(format!(
            "version {first}.{second} is too old. Put {major}.{minor} or later first on PATH"
        )),
        None => Failure(format!(
            "there is no bash that tells its version. Put {major}.{minor} or later on PATH"
        )),
    }
}

fn state(setup: &Setup) -> Finding {
    let writable = || {
        Ok(rustix::fs::access(
            setup.state.data(),
            rustix::fs::Access::WRITE_OK,
        )?)
    };
    match setup.state.create().and_then(|()| writable()) {
        Ok(()) => Fine(setup.state.file().display().to_string()),
        Err(cause) => Failure(format!(
            "cannot write {}: {cause}. Point STATE_FILE at a writable folder",
            setup.state.data().display()
        )),
    }
}

async fn wezterm(setup: &Setup, config: &Config) -> Finding {
    match Wezterm::new(config.backend, setup.home.clone())
        .find()
        .await
    {
        Ok((instance, panes)) => Fine(format!(
            "{} answers, with {} pane(s)",
            instance.socket.display(),
            panes.len()
        )),
        Err(error) => Warning(
            why_unusable(&setup.home)
                .await
                .map_or(error.message, String::from),
        ),
    }
}

fn display() -> Finding {
    if !has_display() {
        return Warning(zenity::NO_DISPLAY.into());
    }
    let name = variable("WAYLAND_DISPLAY")
        .or_else(|| variable("DISPLAY"))
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let socket = match name.strip_prefix(':') {
        Some(number) => Some(
            format!(
                "/tmp/.X11-unix/X{}",
                number.split('.').next().unwrap_or(number)
            )
            .into(),
        ),
        None if name.contains(':') => None,
        None => Some(Path::new(&variable("XDG_RUNTIME_DIR").unwrap_or_default()).join(&name)),
    };
    match socket.map(UnixStream::connect) {
        Some(Err(cause)) => Warning(format!(
            "the display {name} does not answer: {cause}. Set DISPLAY or WAYLAND_DISPLAY to your desktop's"
        )),
        _ => Fine(name),
    }
}

async fn collector() -> Finding {
    let Some(endpoint) = telemetry::endpoint() else {
        return match variable("OTEL_EXPORTER_OTLP_ENDPOINT").or_else(|| variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")) {
            Some(_) => Warning("an endpoint is set, but export is turned off or an OTEL_* variable is wrong. The server's log names it".into()),
            None => Fine("off; set OTEL_EXPORTER_OTLP_ENDPOINT to export traces".into()),
        };
    };
    let connect = TcpStream::connect((endpoint.host.as_str(), endpoint.port));
    match tokio::time::timeout(CONNECT_PATIENCE, connect).await {
        Ok(Ok(_)) => Fine(format!("{endpoint} accepts connections")),
        _ => Warning(format!(
            "{endpoint} does not accept connections. Start the collector (see observability/), or unset the endpoint"
        )),
    }
}
