//! Runs the `notify` commands of the workflow and of the user's config.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;

use crate::base::error::{Error, OnPath, Result};
use crate::base::text;
use crate::engine::{base_data, render_command, render_env};
use crate::exec::keeper::{CallDir, Keeper};
use crate::language::plan::{Command, Plan};
use crate::machine::Home;
use crate::model::keeper::{Launch, OutputMode};
use crate::model::{Limits, RunStatus, StepKey};
use crate::service::{Listener, Update};
use crate::store::{Journal, RunState};
use crate::view::json;

const LIMITS: Limits = Limits {
    total: Duration::from_secs(30),
    idle: None,
};

pub struct Notifier<'a> {
    home: &'a Home,
    plan: &'a Plan,
    journal: &'a Journal,
    listener: &'a Listener,
    /// The questions that the commands have already been run for.
    notified_questions: RefCell<HashSet<StepKey>>,
}

impl<'a> Notifier<'a> {
    pub fn new(
        home: &'a Home,
        plan: &'a Plan,
        journal: &'a Journal,
        listener: &'a Listener,
    ) -> Self {
        Self {
            home,
            plan,
            journal,
            listener,
            notified_questions: RefCell::default(),
        }
    }

    /// Notifies of each question as it is asked, since the rest of the run may go on for hours.
    /// This never returns.
    pub async fn notify_of_questions(&self) {
        loop {
            self.journal
                .until(|state| self.has_new_question(state).then_some(()))
                .await;
            self.notify(RunStatus::Waiting).await;
        }
    }

    /// A run that ends as `waiting` is no news if each of its questions has been notified of.
    pub async fn notify_of_ending(&self) {
        let status = self.journal.state().status();
        if status != RunStatus::Waiting || self.has_new_question(&self.journal.state()) {
            self.notify(status).await;
        }
    }

    fn has_new_question(&self, state: &RunState) -> bool {
        let notified = self.notified_questions.borrow();
        let mut questions = state.questions.iter();
        questions.any(|question| !notified.contains(&question.step))
    }

    async fn notify(&self, status: RunStatus) {
        for question in &self.journal.state().questions {
            let mut notified = self.notified_questions.borrow_mut();
            notified.insert(question.step.clone());
        }
        if self.plan.notify.is_empty() {
            return;
        }
        let message = message_of(&self.journal.shown_state(), status);
        let seq = self.journal.state().seq;
        let commands = self.plan.notify.iter().enumerate();
        let runs = commands
            .map(|(index, command)| self.run_command(command, &message, format!("{seq}-{index}")));
        for result in join_all(runs).await {
            if let Err(error) = &result {
                self.listener.send(Update::NotifyFailed { error });
            }
        }
    }

    /// Runs one command under a keeper, whose files go in the run's `notify/<folder_name>`.
    async fn run_command(
        &self,
        command: &Command,
        message: &Value,
        folder_name: String,
    ) -> Result<()> {
        let run = self.journal.state().id.clone();
        let origin = self.journal.state().origin.clone();
        let data = base_data(self.plan, &run, &origin);
        let dir = CallDir(self.home.run(&run).join("notify").join(folder_name));
        dir.create()?;
        std::fs::write(dir.input(), format!("{message}\n")).on("write in", &dir.0)?;
        let rendered = render_command(command, &data).map_err(Error::new)?;
        let (program, args) = rendered.command_line(&dir.0)?;
        let workflow_dir = self.plan.dirs[0].to_string_lossy().into_owned();
        let mut env = render_env(&self.plan.env, &data).map_err(Error::new)?;
        env.push(("FLOW_RUN".to_owned(), run));
        env.push(("FLOW_WORKFLOW_DIR".to_owned(), workflow_dir));
        let launch = Launch {
            sandbox: None,
            program,
            args,
            dir: origin.project,
            env,
            unset_env: Vec::new(),
            search_first: Vec::new(),
            secrets: Default::default(),
            takes_input: true,
            limits: LIMITS,
            reading: OutputMode::Excerpt,
            slots: self.home.slot_numbers(),
        };
        let keeper = Keeper::start(&dir, &launch, None).await?;
        let report = keeper.finish(std::future::pending()).await?;
        match report.failure {
            None => Ok(()),
            Some(failure) => {
                let output = text::headline(&self.journal.masker().mask(&report.output), 200);
                Err(Error::new(format!("{failure}: {output}")))
            }
        }
    }
}

/// What a command reads on its standard input: the run's JSON, with `event` and `questions` added.
fn message_of(state: &RunState, status: RunStatus) -> Value {
    let questions = match status {
        RunStatus::Waiting => state.questions.as_slice(),
        _ => &[],
    };
    let mut message = json::run(state, status);
    message["event"] = status.to_string().into();
    message["questions"] = questions.iter().map(json::question).collect();
    message
}
