//! `flow runner`.

use tokio::sync::oneshot;

use super::Exit;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::frontend::terminal;
use crate::frontend::terminal::signals::Signals;
use crate::language::compile::{UserSettings, check_queue_name};
use crate::loading::diagnostic::Diagnostics;
use crate::machine::Home;
use crate::service::runners::QueueServer;

#[derive(clap::Args)]
pub struct Args {
    /// The queue to serve, as `runs_on` names it. Whoever can submit to it can run commands here
    #[arg(long, value_name = "NAME", value_parser = check_queue_name)]
    queue: String,
    /// How views name this runner [default: the machine's name]
    #[arg(long)]
    name: Option<String>,
    /// How many calls it takes at once [default: the machine's cap on agents]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    slots: Option<u16>,
    /// Confine every call to the sandbox, which only this machine's config can widen
    #[arg(long)]
    sandbox: bool,
}

/// At the first signal the runner takes no more calls, and lets the running ones end. At the second
/// it leaves at once.
pub async fn main(args: Args) -> Result<Exit> {
    QueueServer::check_is_built_in()?;
    let home = Home::locate()?.create()?;
    let user = load_config(&home)?;
    let slots = args.slots.map(usize::from);
    let server = QueueServer::new(
        &home,
        &user,
        &args.queue,
        args.name,
        slots,
        args.sandbox,
        log,
    )
    .await?;
    let mut signals = Signals::new()?;
    let (ask_to_drain, drain_request) = oneshot::channel();
    let second_signal = async {
        signals.any().await;
        let _ = ask_to_drain.send(());
        signals.any().await;
    };
    let drain = async {
        let _ = drain_request.await;
    };
    tokio::select! {
        served = server.serve(drain) => served.map(|()| Exit::Success),
        () = second_signal => Err(left_early()),
    }
}

fn load_config(home: &Home) -> Result<UserSettings> {
    let mut diagnostics = Diagnostics::default();
    let user = UserSettings::load(home.config(), &mut diagnostics);
    let has_errors = diagnostics.has_errors();
    terminal::diagnostics::show(&diagnostics.into_sorted());
    if has_errors {
        return Err(Error::usage("the config file has mistakes"));
    }
    Ok(user)
}

fn log(line: &str) {
    let time = text::clock_time(jiff::Timestamp::now());
    terminal::say(format!("{time} {}", text::headline(line, 600)));
}

fn left_early() -> Error {
    Error::new("the runner left before its calls had ended")
        .help("start it again at once to keep them; otherwise other runners make them again")
}
