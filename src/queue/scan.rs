//! Reads `pending/` over and over, parsing only the files that have changed.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;

use super::file;
use super::folder::{Folder, Stamp, Tray};
use crate::text;
use crate::workflow::paths::short_name;
use crate::workflow::task::Task;

#[derive(Default)]
pub struct Scanner(HashMap<String, (Stamp, Result<Rc<Task>, String>)>);

#[derive(Default)]
pub struct Scan {
    /// By id, each with its file's name.
    pub tasks: IndexMap<String, (Rc<Task>, String)>,
    /// Why each of the other files is skipped.
    pub complaints: Vec<String>,
}

impl Scanner {
    /// `objection` may refuse a task, given it and its file's name.
    pub fn scan(
        &mut self,
        folder: &Folder,
        objection: impl Fn(&Task, &str) -> Option<String>,
    ) -> Scan {
        let (mut before, mut scan) = (std::mem::take(&mut self.0), Scan::default());
        for (name, stamp) in folder.files(Tray::Pending) {
            let path = folder.path(Tray::Pending, &name);
            let describe =
                |mistakes: Vec<_>| text::list(mistakes.iter().map(ToString::to_string), 3);
            let known = before.remove(&name).filter(|(then, _)| *then == stamp);
            let task = known.map_or_else(
                || file::read(&path).map(Rc::new).map_err(describe),
                |(_, task)| task,
            );
            match &task {
                Ok(task) => match scan
                    .tasks
                    .contains_key(&task.id)
                    .then(|| id_is_taken(task))
                    .or_else(|| objection(task, &name))
                {
                    Some(why) => scan
                        .complaints
                        .push(format!("{}: {why}", short_name(&path))),
                    None => {
                        _ = scan
                            .tasks
                            .insert(task.id.clone(), (task.clone(), name.clone()))
                    }
                },
                Err(complaint) => scan.complaints.push(complaint.clone()),
            }
            self.0.insert(name, (stamp, task));
        }
        if self.0.is_empty() && folder.is_unused() {
            scan.complaints.extend(
                folder
                    .strays()
                    .map(|path| format!("{}: task files go in pending/", short_name(&path))),
            );
        }
        scan
    }
}

pub fn id_is_taken(task: &Task) -> String {
    format!("another task has the id `{}`; rename one", task.id)
}
