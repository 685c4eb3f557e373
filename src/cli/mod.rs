//! The command line.

mod attach;
mod audit;
mod changes;
mod check;
mod clients;
mod doctor;
mod exec;
mod grants;
mod kill;
mod labels;
mod logs;
mod pager;
mod panes;
mod pause;
mod person;
mod prune;
mod questions;
mod revoke;
mod serve;
mod sessions;
mod setup;
mod show;
mod stop;
mod table;
mod tabs;
mod top;
mod trust;
mod viewer;
mod when;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};

use setup::{Failure, Outcome, Setup};

/// A shell for AI agents, over MCP: with walls, undo, and terminals that you can watch.
///
/// Start with `mcp-wezterm init` in a project of yours. Without a command, it serves MCP on standard input and output.
#[derive(Parser)]
#[command(version, after_long_help = VARIABLES)]
struct Cli {
    /// The configuration file [default: $CONFIG, else ~/.config/mcp-wezterm/config.yaml, else built in]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Offer only these profiles
    #[arg(long, global = true, value_delimiter = ',', value_name = "A,B")]
    profiles: Vec<String>,
    /// The project that the agent belongs to [default: the one around this folder]
    #[arg(long, global = true, value_name = "DIR")]
    project: Option<PathBuf>,
    /// As --project, but ignored if it can be no project. It is for an editor's open folder
    #[arg(long, value_name = "DIR", conflicts_with = "project")]
    project_hint: Option<std::ffi::OsString>,
    /// How to talk to the client
    #[arg(long, value_enum, default_value = "stdio")]
    transport: Transport,
    #[command(subcommand)]
    command: Option<Command>,
}

const VARIABLES: &str = "Variables:
  CONFIG      The configuration file
  STATE_FILE  Where sessions are saved [default: ~/.mcp-tools/mcp-wezterm/state/sessions.json]
  LOG_FILE    Where diagnostics go [default: standard error]
  OTEL_*      Where traces go [default: nowhere]";

#[derive(Clone, ValueEnum)]
enum Transport {
    Stdio,
}

#[derive(Subcommand)]
enum Command {
    /// Write a configuration, trust this project, add the server to your MCP clients, and check it all
    Init(clients::init::Arguments),
    /// Take back what init added to your MCP clients' files
    Uninit(clients::uninit::Arguments),
    /// Run one command as an agent's exec_once would, and exit with its code (125 if it is refused)
    Exec(exec::Arguments),
    /// Print the verdict on a command and the rule behind it, without running it
    Check(exec::Arguments),
    /// Watch every agent, answer its questions and stop it, on one screen
    Top(top::Arguments),
    /// List what agents' commands have changed in this project
    Changes(changes::list::Arguments),
    /// Print a command with its approval, output and diff; or all since some time, as Markdown
    Show(show::Arguments),
    /// Print changes as a patch
    Diff(changes::select::Selection),
    /// Take changes back, and keep all other work
    Undo(changes::undo::Arguments),
    /// List the sessions and running jobs
    Sessions(sessions::Arguments),
    /// Watch a session in this terminal and type into it; Ctrl-] detaches
    Attach(SessionArgument),
    /// Open a WezTerm tab for each session that has none
    Tabs(tabs::Arguments),
    /// Print a session's or job's output
    Logs(logs::Arguments),
    /// End a session or job, and everything that it started
    Kill(kill::Arguments),
    /// Clear the logs of sessions and jobs that have ended, and what undo no longer needs
    Prune(prune::Arguments),
    /// Show the questions that wait for your answer, of every server
    Questions(questions::Arguments),
    /// Answer a question with yes
    Approve(questions::Approval),
    /// Answer a question with no
    Deny(questions::Denial),
    /// Let an agent read, but run and type nothing
    Pause(pause::Arguments),
    /// End what an agent is running, pause it, and tell it why
    Stop(stop::Arguments),
    /// Let a paused agent go on
    Resume(pause::Arguments),
    /// Let agents work in a project, so that no server has to ask
    Trust(trust::Arguments),
    /// List the projects, paths, hosts and commands that you have allowed
    Grants(grants::Arguments),
    /// Take a grant back, also from running servers
    Revoke(revoke::Arguments),
    /// Show who asked for what, the verdict, who decided, and the exit code
    Audit(audit::Arguments),
    /// Check the configuration, WezTerm, the dialog, confinement, ssh, tracing and the clients
    Doctor,
    /// Print the entry for an MCP client's configuration
    ClientConfig { client: clients::Client },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
    #[command(hide = true)]
    SessionPane {
        folder: PathBuf,
        wezterm: PathBuf,
        instance: String,
    },
    #[command(hide = true)]
    JobsPane {
        #[arg(long)]
        agent: Option<String>,
        socket: PathBuf,
        wezterm: PathBuf,
        instance: String,
    },
}

#[derive(clap::Args)]
struct SessionArgument {
    /// A session's id or name, as `sessions` lists them
    id: String,
}

pub(crate) fn run() -> ExitCode {
    if let Some(code) = crate::sandbox::run_stand_in() {
        return code;
    }
    // A keeper skips the argument parser, whose memory would be paid once for each keeper.
    if std::env::args_os().skip(1).eq(["host"]) {
        return crate::keeper::run().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    // SAFETY: this is the start of the program.
    unsafe { crate::environment::drop_blank_variables() };
    let cli = Cli::parse();
    let on_failure = if matches!(cli.command, Some(Command::Exec(_))) {
        exec::REFUSED
    } else {
        1
    };
    match dispatch(cli) {
        Ok(code) => code,
        // Whoever read the output, such as `head`, has seen enough.
        Err(Failure::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(failure) => {
            let _ = writeln!(io::stderr(), "mcp-wezterm: {failure}");
            on_failure.into()
        }
    }
}

fn dispatch(cli: Cli) -> Outcome {
    let mut setup = Setup::new(cli.config, cli.profiles)?;
    if let Some(dir) = &cli.project {
        setup.enter_project(dir)?;
    } else if let Some(dir) = cli.project_hint.map(PathBuf::from)
        && crate::text::expand_home(&dir, &setup.home).is_absolute()
    {
        // An editor may have the home folder open. With none, it gives nothing, or the name of its variable.
        let _ = setup.enter_project(&dir);
    }
    crate::store::AgentWritableDirs::at_start(&setup.state, &setup.home).apply();
    match cli.command {
        None => serve::run(&setup),
        Some(Command::Init(arguments)) => clients::init::run(&setup, &arguments),
        Some(Command::Uninit(arguments)) => clients::uninit::run(&setup, &arguments),
        Some(Command::Manual { folder }) => {
            Ok(clap_mangen::generate_to(Cli::command(), folder).map(|()| ExitCode::SUCCESS)?)
        }
        Some(Command::Exec(arguments)) => exec::run(&setup, arguments),
        Some(Command::Check(arguments)) => check::run(&setup, arguments),
        Some(Command::Changes(arguments)) => changes::list::run(&setup, &arguments),
        Some(Command::Show(arguments)) => show::run(&setup, &arguments),
        Some(Command::Diff(selection)) => changes::diff::run(&setup, &selection),
        Some(Command::Undo(arguments)) => {
            setup.with_telemetry(|| changes::undo::run(&setup, &arguments))
        }
        Some(Command::Top(arguments)) => top::run(&setup, &arguments),
        Some(Command::Sessions(arguments)) => sessions::run(&setup, &arguments),
        Some(Command::Attach(session)) => attach::run(&setup, &session.id),
        Some(Command::Tabs(arguments)) => tabs::run(&setup, &arguments),
        Some(Command::Logs(arguments)) => logs::run(&setup, &arguments),
        Some(Command::Kill(arguments)) => kill::run(&setup, &arguments),
        Some(Command::Prune(arguments)) => prune::run(&setup, &arguments),
        Some(Command::Questions(arguments)) => questions::list(&setup, &arguments),
        Some(Command::Approve(approval)) => questions::approve(&setup, &approval),
        Some(Command::Deny(denial)) => questions::deny(&setup, &denial),
        Some(Command::Pause(arguments)) => {
            setup.with_telemetry(|| pause::pause(&setup, &arguments))
        }
        Some(Command::Stop(arguments)) => setup.with_telemetry(|| stop::run(&setup, arguments)),
        Some(Command::Resume(arguments)) => {
            setup.with_telemetry(|| pause::resume(&setup, &arguments))
        }
        Some(Command::Trust(arguments)) => setup.with_telemetry(|| trust::run(&setup, &arguments)),
        Some(Command::Grants(arguments)) => grants::run(&setup, &arguments),
        Some(Command::Revoke(arguments)) => {
            setup.with_telemetry(|| revoke::run(&setup, &arguments))
        }
        Some(Command::Audit(arguments)) => audit::run(&setup, &arguments),
        Some(Command::Doctor) => doctor::run(&setup),
        Some(Command::ClientConfig { client }) => clients::print::run(&setup, client),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut Cli::command(),
                env!("CARGO_PKG_NAME"),
                &mut script,
            );
            // For bash, clap_complete spells the hyphen in our name in two ways, and then matches no subcommand.
            let script =
                String::from_utf8_lossy(&script).replace("mcp__subcmd__wezterm", "mcp__wezterm");
            Ok(io::stdout()
                .write_all(script.as_bytes())
                .map(|()| ExitCode::SUCCESS)?)
        }
        Some(Command::SessionPane {
            folder,
            wezterm,
            instance,
        }) => panes::session(folder, wezterm, instance),
        Some(Command::JobsPane {
            agent,
            socket,
            wezterm,
            instance,
        }) => panes::jobs(&socket, agent, wezterm, &instance),
    }
}
