//! `flow stats`.

use std::time::Duration;

use super::Exit;
use crate::base::error::Result;
use crate::frontend::{current_service, terminal};
use crate::loading::forms::parse_duration;
use crate::service::Listener;
use crate::service::stats::StatsRequest;
use crate::view::stats::GroupedBy;

#[derive(clap::Args)]
pub struct Args {
    /// What each row is about: a model as an author, a model as a reviewer, or a workflow
    #[arg(long, value_name = "WHAT", default_value = "model")]
    by: GroupedBy,
    /// Only the runs that started within this time, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    /// The runs of every project, not just this one's
    #[arg(long)]
    all: bool,
    /// Print the rows as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    let request = StatsRequest {
        by: args.by,
        since: args.since,
        is_of_all_projects: args.all,
    };
    let service = current_service(Listener::ignoring_all())?;
    let (stats, notices) = service.stats(&request).await?;
    for notice in notices {
        terminal::note(notice);
    }
    if args.json {
        terminal::out_json(&stats);
    } else {
        let nothing = "There is nothing to count yet. Mocked runs and evals are left out, \
                       and so are other projects' runs unless you add --all.";
        terminal::out(stats.text().as_deref().unwrap_or(nothing));
    }
    Ok(Exit::Success)
}
