//! `flow ui`: serves the cockpit on the loopback address.

mod guard;
mod page_files;
mod routes;
mod run_reader;

use std::net::Ipv4Addr;

use tokio::net::TcpListener;

use super::action::BackgroundService;
use super::terminal::signals::Signals;
use super::{Exit, current_project, open_runs, terminal};
use crate::base::error::{Error, Result};
use guard::Guard;

const DEFAULT_PORT: u16 = 3569;

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1; 0 picks a free one [default: 3569 if it is free]
    #[arg(long)]
    port: Option<u16>,
    /// Do not open the browser
    #[arg(long)]
    no_open: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    let runs = open_runs()?;
    let project = current_project()?;
    let service = BackgroundService::new(&runs.home, &project);
    let (reader, answer_reads) = run_reader::start(runs, project);
    let (listener, port) = listen(args.port).await?;
    let guard = Guard::new()?;
    let mut signals = Signals::new()?;

    let address = format!("http://127.0.0.1:{port}/?token={}", guard.token());
    terminal::out(&address);
    terminal::say(
        "Whoever has this address can read and steer your runs. \
         Ctrl-C ends the server, and touches no run.",
    );
    if !args.no_open && open::that_detached(&address).is_err() {
        terminal::note("no browser could be opened; paste the address into one");
    }
    let routes = routes::all(reader, service.clone(), guard);
    tokio::select! {
        () = signals.any() => {}
        () = answer_reads => {}
        served = axum::serve(listener, routes) => {
            served.map_err(|error| Error::caused_by("the server failed", error))?;
        }
    }
    tokio::select! {
        () = service.until_idle() => {}
        () = signals.any() => {}
    }
    Ok(Exit::Success)
}

/// Gives the listener and its port. If no port was asked for and the default one is taken, any free
/// port is used.
async fn listen(wanted_port: Option<u16>) -> Result<(TcpListener, u16)> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let mut bound = bind(wanted_port.unwrap_or(DEFAULT_PORT)).await;
    if bound.is_err() && wanted_port.is_none() {
        bound = bind(0).await;
    }
    let cannot_listen = |error| {
        let port = wanted_port.unwrap_or(0);
        Error::usage(format!("cannot listen on 127.0.0.1:{port}: {error}"))
            .help("--port 0 picks a free port")
    };
    let listener = bound.map_err(cannot_listen)?;
    let port = listener.local_addr().map_err(cannot_listen)?.port();
    Ok((listener, port))
}
