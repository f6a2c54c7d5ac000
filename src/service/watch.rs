//! Keeps up with a run for a dashboard, reading only the events that are new.

use std::time::SystemTime;

use super::Runs;
use super::tasks::update_from_folder;
use crate::base::error::Result;
use crate::language::compile::UserSettings;
use crate::loading::diagnostic::Diagnostics;
use crate::machine::Home;
use crate::model::{RunStatus, UnitPath};
use crate::store::RunState;
use crate::store::swarm::SwarmState;
use crate::store::task_folder::{Folder, StatusFolder};
use crate::view::board::{Board, Machine, RunView};
use crate::view::feed::{FEED_LENGTH, Feed, FeedItem};

/// A run as it was at the last refresh, with its latest news.
pub struct Watch {
    pub state: RunState,
    pub status: RunStatus,
    feed: Feed,
}

impl Watch {
    pub fn open(runs: &Runs, id: &str) -> Result<Self> {
        let mut state = RunState::new(id);
        let mut feed = Feed::default();
        // Only the latest events are put into words. About one in two is news, so this many fill
        // the feed.
        let recent_events = 2 * FEED_LENGTH as u64;
        let last_old_seq = runs.store.last_seq(id)?.saturating_sub(recent_events);
        let status = runs.refresh_with(&mut state, |state, record| {
            feed.note(state, record, record.seq > last_old_seq);
        })?;
        Ok(Self {
            state,
            status,
            feed,
        })
    }

    /// Reads the new events, and gives the news in them.
    pub fn refresh(&mut self, runs: &Runs) -> Result<Vec<FeedItem>> {
        let mut news = Vec::new();
        self.status = runs.refresh_with(&mut self.state, |state, record| {
            news.extend(self.feed.note(state, record, true));
        })?;
        Ok(news)
    }

    /// The run's swarms as `flow tasks` shows them, with what has since happened in their folders.
    pub fn swarms(&self) -> Vec<(UnitPath, SwarmState)> {
        let mut swarms = Vec::new();
        for (path, swarm) in self.state.current_swarms() {
            let mut swarm = swarm.clone();
            if let Some(folder) = self.task_folder_of(&swarm) {
                update_from_folder(&mut swarm, &folder);
            }
            swarms.push((path.clone(), swarm));
        }
        swarms
    }

    /// When a file was last put into, or taken out of, each part of the run's task folders.
    pub fn task_folder_times(&self) -> Vec<Option<SystemTime>> {
        let swarms = self.state.current_swarms();
        let folders = swarms.filter_map(|(_, swarm)| self.task_folder_of(swarm));
        let parts = folders.flat_map(|folder| StatusFolder::ALL.map(|it| folder.0.join(it.name())));
        parts
            .map(|dir| dir.metadata().ok()?.modified().ok())
            .collect()
    }

    /// A mocked run leaves its folder as it is, so that folder says nothing of the run's tasks.
    fn task_folder_of(&self, swarm: &SwarmState) -> Option<Folder> {
        let dir = swarm.opening.as_ref()?.dir.as_ref()?;
        let is_real = self.state.run_spec.mock.is_none();
        is_real.then(|| Folder(self.state.origin.project.join(dir)))
    }

    pub fn scene<'a>(&'a self, home: &'a Home) -> RunView<'a> {
        RunView::new(&self.state, self.status, home)
    }

    pub fn board(&self, home: &Home) -> Board {
        self.scene(home).board(&self.feed)
    }
}

/// Every message of a run, oldest first. Unlike a [`Watch`], this reads all of its events each time.
pub fn all_messages(runs: &Runs, id: &str) -> Result<Vec<FeedItem>> {
    let mut feed = Feed::default();
    let mut messages = Vec::new();
    runs.refresh_with(&mut RunState::new(id), |state, record| {
        messages.extend(feed.note(state, record, true));
    })?;
    Ok(messages)
}

/// The user's config for a dashboard, which may stay open for days. It is read again when the file
/// changes.
#[derive(Default)]
pub struct WatchedConfig(Option<LoadedConfig>);

struct LoadedConfig {
    /// None if there was no config file.
    modified_at: Option<SystemTime>,
    settings: UserSettings,
}

impl WatchedConfig {
    pub fn current(&mut self, home: &Home) -> &UserSettings {
        let metadata = home.config_path.metadata();
        let modified_at = metadata.and_then(|metadata| metadata.modified()).ok();
        self.0.take_if(|loaded| loaded.modified_at != modified_at);
        let loaded = self.0.get_or_insert_with(|| LoadedConfig {
            modified_at,
            settings: UserSettings::load(home.config(), &mut Diagnostics::default()),
        });
        &loaded.settings
    }

    /// The machine's slots and cool-downs, under the cap that the config sets.
    pub fn machine(&mut self, home: &Home) -> Machine {
        Machine::of(home, self.current(home).machine_caps().total)
    }
}
