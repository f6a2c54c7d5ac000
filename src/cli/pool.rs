//! What the commands do about a pool of runners. `pool_absent.rs` has the same functions for a build without them.

use futures_util::future::join_all;

use super::locate;
use super::prepared::Prepared;
use super::signals::Signals;
use crate::compile::{Bindings, Plan, UserSettings};
use crate::error::{Error, Result};
use crate::git::{self, Repo};
use crate::keeper::Cancel;
use crate::library::{Fetching, Library};
use crate::machine::Home;
use crate::runner::remote::{self, Link, Remote, Station};
use crate::runner::{CallId, Local, Runner};
use crate::workflow::config::Temporal;
use crate::workflow::diagnostic::Diagnostics;
use crate::workflow::files::Files;
use crate::{text, ui};

fn user(home: &Home) -> UserSettings {
    UserSettings::load(home.config(), &mut Diagnostics::default())
}

/// There is no default, since prompts and unreviewed work are pushed to it.
fn git_remote(home: &Home, config: Option<&Temporal>) -> Result<String> {
    config
        .and_then(|temporal| temporal.git_remote.clone())
        .ok_or_else(|| {
            Error::usage("`runs_on` needs a git remote through which commits can travel").help(
                format!(
                    "add `temporal: {{ git_remote: origin }}` to {}",
                    home.config_path.display()
                ),
            )
        })
}

/// The server and the git remote, if the run sends any calls to runners.
pub fn settings(
    home: &Home,
    prepared: &Prepared,
    in_flight: &[&str],
) -> Result<Option<(Link, String)>> {
    if prepared.mock.is_some() || (prepared.plan.queues().is_empty() && in_flight.is_empty()) {
        return Ok(None);
    }
    let user = user(home);
    Ok(Some((
        Link::new(user.temporal())?,
        git_remote(home, user.temporal())?,
    )))
}

pub fn runner(
    local: Local,
    settings: Option<(Link, String)>,
    plan: &Plan,
    in_flight: &[&str],
) -> Box<dyn Runner> {
    match settings {
        Some(settings) => Box::new(Remote::new(local, settings, plan, in_flight)),
        None => Box::new(local),
    }
}

/// For calls whose engine is gone.
pub async fn cancel(home: &Home, run: &str, calls: &[CallId], why: Cancel) -> Result<()> {
    remote::cancel(&Link::new(user(home).temporal())?, home, run, calls, why).await
}

/// For a run that is being removed.
pub async fn forget(home: &Home, repo: &Repo, run: &str) -> Result<()> {
    let user = user(home);
    remote::bid_farewell(&Link::new(user.temporal())?, home, run).await;
    remote::remove_refs(
        repo,
        &repo.address_of(&git_remote(home, user.temporal())?).await?,
        run,
        |_| true,
    )
    .await
}

/// Pushes a ref and removes it again, since a dry run would not meet the remote's hooks.
async fn examine_remote(home: &Home, config: Option<&Temporal>) -> Result<String> {
    let Some(repo) = Repo::discover(&locate::project()?).await? else {
        return Ok("not tried, since this is no repository".to_owned());
    };
    let written = git_remote(home, config)?;
    let (address, name) = (
        repo.address_of(&written).await?,
        git::run_ref("doctor", &std::process::id().to_string()),
    );
    let empty = repo.pack(Vec::new(), &[]).await?;
    for refs in [format!("+{empty}:{name}"), format!(":{name}")] {
        repo.send(&address, &[refs])
            .await
            .map_err(|error| remote::unusable("push to", &address, error))?;
    }
    Ok(format!(
        "{} takes refs below refs/flow/",
        remote::public(&address)
    ))
}

async fn queues_of_project(home: &Home) -> Option<Vec<String>> {
    let mut library = Library::new(
        home,
        &locate::project().ok()?,
        Fetching {
            offline: true,
            locked: false,
        },
    );
    let plan = library
        .compile(
            &locate::default_workflow()?,
            Bindings::default(),
            &mut Files::default(),
        )
        .await
        .0?;
    Some(
        plan.queues()
            .into_values()
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .map(str::to_owned)
            .collect(),
    )
}

/// The rows for `flow doctor`. There are none for a user who has no use for runners.
pub async fn examine(
    home: &Home,
    config: Option<&Temporal>,
    mut queues: Vec<String>,
) -> Vec<(String, Result<String>)> {
    if queues.is_empty() {
        queues = queues_of_project(home).await.unwrap_or_default();
    }
    if config.is_none() && queues.is_empty() {
        return Vec::new();
    }
    let link = async {
        let link = Link::new(config)?;
        link.check().await.map(|()| link)
    };
    let (link, remote) = tokio::join!(link, examine_remote(home, config));
    let server = link
        .as_ref()
        .map(|link| format!("{}, namespace {}", link.address(), link.namespace));
    let mut rows = vec![
        ("temporal".to_owned(), server.map_err(Clone::clone)),
        ("git remote".to_owned(), remote),
    ];
    let Ok(link) = &link else { return rows };
    let serving = queues.iter().map(async |queue| {
        let found = remote::roll_call(link, queue)
            .await
            .map(|(runner, harnesses)| {
                let has = if harnesses.is_empty() {
                    "no harness".to_owned()
                } else {
                    text::list(harnesses, 12)
                };
                format!("{} answers, and has {has}", runner.name)
            });
        (format!("queue {queue}"), found)
    });
    rows.extend(join_all(serving).await);
    rows
}

pub async fn serve(args: super::runner::Args) -> Result<()> {
    let (home, mut diagnostics) = (Home::locate()?.create()?, Diagnostics::default());
    let (user, has_errors) = (
        UserSettings::load(home.config(), &mut diagnostics),
        diagnostics.has_errors(),
    );
    ui::diagnostics::show(&diagnostics.into_sorted());
    if has_errors {
        return Err(Error::usage("the config file has mistakes"));
    }
    git::version().await?;
    let say = |news: &str| {
        ui::say(format!(
            "{} {}",
            text::clock_time(jiff::Timestamp::now()),
            text::headline(news, 600)
        ))
    };
    let (mut station, mut signals) = (
        Station::new(&home, &user, &args.queue, args.name, say)?,
        Signals::new()?,
    );
    station.slots = args.slots.map_or(station.slots, usize::from);
    let (drain, drained) = tokio::sync::oneshot::channel();
    let leave = async {
        signals.any().await;
        let _ = drain.send(());
        signals.any().await;
    };
    tokio::select! {
        served = station.serve(async { _ = drained.await }) => served,
        () = leave => Err(Error::new("the runner left before its calls had ended")
            .help("start it again at once to keep them; otherwise other runners make them again")),
    }
}
