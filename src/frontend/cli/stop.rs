//! `flow stop` and `flow kill`.

use super::Exit;
use super::flags::RunArg;
use crate::base::error::Result;
use crate::frontend::{current_service, messages, terminal};
use crate::model::CallId;
use crate::service::Listener;
use crate::service::stop::CancelRequest;

#[derive(clap::Args)]
pub struct StopArgs {
    #[command(flatten)]
    run: RunArg,
}

#[derive(clap::Args)]
pub struct KillArgs {
    #[command(flatten)]
    run: RunArg,
    /// End only this call, by its number in `flow view`. The next model in its chain is tried
    #[arg(long, value_name = "ID")]
    call: Option<u32>,
    /// Do not try the next model
    #[arg(long, requires = "call")]
    no_fallback: bool,
}

pub async fn stop(args: StopArgs) -> Result<Exit> {
    let service = current_service(Listener::ignoring_all())?;
    let result = service.stop(args.run.run.as_deref()).await?;
    terminal::out(messages::stopped(&result));
    Ok(Exit::Success)
}

pub async fn kill(args: KillArgs) -> Result<Exit> {
    let service = current_service(Listener::ignoring_all())?;
    let run = args.run.run;
    let message = match args.call {
        None => messages::stopped(&service.kill(run.as_deref()).await?),
        Some(number) => {
            let request = CancelRequest {
                run,
                call: CallId(number),
                allows_fallback: !args.no_fallback,
            };
            messages::call_cancelled(&service.cancel_call(&request).await?)
        }
    };
    terminal::out(message);
    Ok(Exit::Success)
}
