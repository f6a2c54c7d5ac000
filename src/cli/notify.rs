//! Runs the `notify` commands of the workflow and of the user's config.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::Value;

use crate::compile::Plan;
use crate::compile::plan::{Command, Limits};
use crate::engine::{base_data, render_command, render_env};
use crate::error::{Error, OnPath, Result};
use crate::keeper::{CallDir, Keeper, Reading, Spec};
use crate::machine::Home;
use crate::store::{Journal, RunStatus};
use crate::text;
use crate::ui::json;
use crate::ui::progress::Progress;

const LIMITS: Limits = Limits {
    total: Duration::from_secs(30),
    idle: None,
};

pub struct Notifier<'a> {
    pub home: &'a Home,
    pub plan: &'a Plan,
    pub journal: &'a Journal,
    pub progress: &'a Progress,
    /// The questions that have been told of.
    pub told: std::cell::RefCell<HashSet<crate::store::StepKey>>,
}

impl Notifier<'_> {
    /// Tells of each question as it is asked: the rest of the run may go on for hours.
    pub async fn tell_of_questions(&self) {
        loop {
            self.journal
                .until(|state| {
                    state
                        .questions
                        .iter()
                        .any(|question| !self.told.borrow().contains(&question.step))
                        .then_some(())
                })
                .await;
            self.tell(RunStatus::Waiting).await;
        }
    }

    pub async fn tell_of_end(&self) {
        let status = self.journal.state().status();
        let is_news = status != RunStatus::Waiting
            || self
                .journal
                .state()
                .questions
                .iter()
                .any(|question| !self.told.borrow().contains(&question.step));
        if is_news {
            self.tell(status).await;
        }
    }

    async fn tell(&self, status: RunStatus) {
        let (event, seq) = {
            let state = self.journal.state();
            self.told
                .borrow_mut()
                .extend(state.questions.iter().map(|question| question.step.clone()));
            if self.plan.notify.is_empty() {
                return;
            }
            let mut event = json::run(&state, status);
            event["event"] = status.to_string().into();
            event["questions"] = state
                .questions
                .iter()
                .filter(|_| status == RunStatus::Waiting)
                .map(json::question)
                .collect();
            (event, state.seq)
        };
        let sends = self
            .plan
            .notify
            .iter()
            .enumerate()
            .map(|(index, command)| self.send(command, &event, format!("{seq}-{index}")));
        for error in futures_util::future::join_all(sends)
            .await
            .into_iter()
            .filter_map(Result::err)
        {
            self.progress.line(format!(
                "note: `notify` failed: {}",
                text::headline(&error.to_string(), 300)
            ));
        }
    }

    async fn send(&self, command: &Command, event: &Value, name: String) -> Result<()> {
        let (run, origin) = (
            self.journal.state().id.clone(),
            self.journal.state().origin.clone(),
        );
        let data = base_data(self.plan, &run, &origin);
        let dir = CallDir(self.home.run(&run).join("notify").join(name));
        dir.create()?;
        std::fs::write(dir.input(), format!("{event}\n")).on("write in", &dir.0)?;
        let (program, args) = render_command(command, &data)
            .map_err(Error::new)?
            .command_line(&dir.0)?;
        let mut env = render_env(&self.plan.env, &data).map_err(Error::new)?;
        env.extend([
            ("FLOW_RUN".to_owned(), run),
            (
                "FLOW_WORKFLOW_DIR".to_owned(),
                self.plan.dirs[0].to_string_lossy().into_owned(),
            ),
        ]);
        let spec = Spec {
            program,
            args,
            dir: origin.project,
            env,
            unset_env: Vec::new(),
            takes_input: true,
            limits: LIMITS,
            reading: Reading::Excerpt,
            slots: self.home.slots(),
        };
        let report = Keeper::start(&dir, &spec, None)
            .await?
            .finish(std::future::pending())
            .await?;
        report.failure.map_or(Ok(()), |failure| {
            Err(Error::new(format!(
                "{failure}: {}",
                text::headline(&report.output, 200)
            )))
        })
    }
}
