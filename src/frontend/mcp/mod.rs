//! `flow mcp`: a Model Context Protocol server on standard input and output, through which a
//! person's own agent starts and follows runs.
//!
//! The server hosts no engine. Each run is detached, and goes on without it.

mod arguments;
mod diff;
mod next_step;
mod registration;
mod reply;
mod runs;
mod tools;
mod transport;
mod workflows;

use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio_util::sync::CancellationToken;

use super::action::BackgroundService;
use super::protocol_streams::ProtocolStreams;
use super::{Exit, current_project};
use crate::base::error::{Error, Result};
use crate::machine::Home;
use crate::service::Project;
use registration::Client;
use tools::Server;
use transport::WithoutResponses;

/// How long the server stays, once its client has gone, for a run that is being started.
const MAX_WAIT_AT_EXIT: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Args {
    /// Print how to register the server with this client, and exit
    #[arg(long, value_name = "CLIENT")]
    config: Option<Client>,
}

pub async fn main(args: &Args) -> Result<Exit> {
    if let Some(client) = args.config {
        registration::print(client)?;
        return Ok(Exit::Success);
    }
    // A model does not know in which folder the server was started, so its paths start at the root.
    let project = Project::at_root(&current_project()?.root);
    let service = BackgroundService::new(&Home::locate()?, &project);
    let client_is_gone = CancellationToken::new();
    let server = Server::new(service.clone(), client_is_gone.clone());
    serve(server, ProtocolStreams::take()?).await?;
    client_is_gone.cancel();
    let _ = tokio::time::timeout(MAX_WAIT_AT_EXIT, service.until_idle()).await;
    Ok(Exit::Success)
}

/// Returns when the client has gone away.
async fn serve(server: Server, streams: ProtocolStreams) -> Result<()> {
    match server.serve(WithoutResponses::new(streams)).await {
        Ok(session) => _ = session.waiting().await,
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(Error::caused_by("cannot serve the client", error)),
    }
    Ok(())
}
