//! `flow ui`: serves the cockpit on the loopback address.

mod desk;
mod guard;
mod routes;

use std::net::Ipv4Addr;

use tokio::net::TcpListener;

use super::runs::Runs;
use super::signals::Signals;
use super::{Exit, locate};
use crate::error::{Error, Result};
use crate::ui;

const USUAL_PORT: u16 = 3569;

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
    let (desk, serving) = desk::open(Runs::open()?, locate::project()?);
    let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = match (listen(args.port.unwrap_or(USUAL_PORT)).await, args.port) {
        (Err(_), None) => listen(0).await,
        (listener, _) => listener,
    };
    let unable = |error| {
        Error::usage(format!(
            "cannot listen on 127.0.0.1:{}: {error}",
            args.port.unwrap_or(0)
        ))
        .help("--port 0 picks a free port")
    };
    let listener = listener.map_err(unable)?;
    let port = listener.local_addr().map_err(unable)?.port();
    let (guard, mut signals) = (guard::Guard::new(port)?, Signals::new()?);
    let address = format!("http://127.0.0.1:{port}/?token={}", guard.token());
    ui::out(&address);
    ui::say(
        "Whoever has this address can read and steer your runs. Ctrl-C ends the server, and touches no run.",
    );
    if !args.no_open && open::that_detached(&address).is_err() {
        ui::say("note: no browser could be opened; paste the address into one");
    }
    tokio::select! {
        () = signals.any() => {}
        () = serving => {}
        served = axum::serve(listener, routes::all(desk, guard)) => served.map_err(|error| Error::new(format!("the server failed: {error}")))?,
    }
    Ok(Exit::Success)
}
