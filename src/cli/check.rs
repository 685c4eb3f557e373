//! `mcp-wezterm check`.

use std::io::{self, Write};
use std::process::ExitCode;

use tracing::Span;

use super::exec;
use super::setup::{Outcome, Setup, runtime};
use crate::actors;
use crate::approval::Call;
use crate::approval::proposal::Setting;
use crate::text::inert;
use crate::tools::check_command::{self, CheckCommand};
use crate::tools::tool::Tool;

pub(super) fn run(setup: &Setup, arguments: exec::Arguments) -> Outcome {
    let (
        config,
        (
            Setting {
                host, cwd, profile, ..
            },
            command,
        ),
    ) = (setup.config()?, arguments.split());
    let given = check_command::Arguments {
        command,
        profile,
        cwd,
        host,
    };
    let check = runtime()?.block_on(async {
        let (services, _) = actors::start(config, setup.state.clone(), setup.home.clone()).await?;
        let call = Call::without_client("check", services.config.max_wait, Span::none());
        CheckCommand::call(&services, &call, given).await
    })?;
    writeln!(
        io::stdout(),
        "{}: {}\nrule: {}",
        check.verdict,
        inert(&check.reason),
        inert(&check.rule)
    )?;
    Ok(ExitCode::SUCCESS)
}
