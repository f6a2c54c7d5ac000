//! `flow runner`.

use super::Exit;
use crate::compile::check_queue_name;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The queue to serve, as `runs_on` names it. Whoever can submit to it can run commands here
    #[arg(long, value_name = "NAME", value_parser = check_queue_name)]
    pub queue: String,
    /// How views name this runner [default: the machine's name]
    #[arg(long)]
    pub name: Option<String>,
    /// How many calls it takes at once [default: the machine's cap on agents]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub slots: Option<u16>,
}

pub async fn main(args: Args) -> Result<Exit> {
    super::pool::serve(args).await.map(|()| Exit::Success)
}
