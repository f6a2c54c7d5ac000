//! Keeps up with a run for a dashboard, reading only the events that are new.

use super::runs::Runs;
use crate::compile::UserSettings;
use crate::error::Result;
use crate::machine::Home;
use crate::store::{RunState, RunStatus};
use crate::ui::board::{Board, Scene};
use crate::ui::news::{FEED_LENGTH, Feed, Item};
use crate::workflow::diagnostic::Diagnostics;

pub struct Watch {
    pub state: RunState,
    pub status: RunStatus,
    feed: Feed,
}

impl Watch {
    pub fn open(runs: &Runs, id: &str) -> Result<Self> {
        let (mut state, mut feed) = (RunState::new(id), Feed::default());
        // About one event in two is news.
        let recent = runs
            .store
            .last_seq(id)?
            .saturating_sub(2 * FEED_LENGTH as u64);
        let status = runs.refresh_with(&mut state, |state, record| {
            drop(feed.note(state, record, record.seq > recent))
        })?;
        Ok(Self {
            state,
            status,
            feed,
        })
    }

    /// Gives the news since the last time.
    pub fn refresh(&mut self, runs: &Runs) -> Result<Vec<Item>> {
        let mut news = Vec::new();
        self.status = runs.refresh_with(&mut self.state, |state, record| {
            news.extend(self.feed.note(state, record, true))
        })?;
        Ok(news)
    }

    pub fn scene<'a>(&'a self, home: &'a Home) -> Scene<'a> {
        Scene::new(&self.state, self.status, home)
    }

    pub fn board(&self, home: &Home) -> Board {
        self.scene(home).board(&self.feed)
    }
}

/// The user's config, read again when it changes.
#[derive(Default)]
pub struct Settings(Option<(Option<std::time::SystemTime>, UserSettings)>);

impl Settings {
    pub fn current(&mut self, home: &Home) -> &UserSettings {
        let modified = home
            .config_path
            .metadata()
            .and_then(|config| config.modified())
            .ok();
        self.0.take_if(|(then, _)| *then != modified);
        &self
            .0
            .get_or_insert_with(|| {
                (
                    modified,
                    UserSettings::load(home.config(), &mut Diagnostics::default()),
                )
            })
            .1
    }
}
