//! The monitor's lines. Each mark has a shape of its own, so nothing is told by colour alone.

use console::{Alignment, measure_text_width, pad_str};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::Overview;
use crate::runner::CallId;
use crate::store::{RunStatus, StepKey};
use crate::text;
use crate::ui::board::{Actor, Board, Health, PhaseCard, SwarmCard};
use crate::ui::news::Item;
use crate::ui::{cost, elapsed};

const MARGIN: &str = "  ";
const CHIP_LINES: usize = 2;

/// What a line that can be selected stands for. It stays the same while other lines come and go.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Run(String),
    Question(String, StepKey),
    Actor(String, String),
}

impl Target {
    pub fn run(&self) -> &str {
        let (Self::Run(run) | Self::Question(run, _) | Self::Actor(run, _)) = self;
        run
    }
}

pub struct Row {
    pub line: Line<'static>,
    pub target: Option<Target>,
    pub call: Option<CallId>,
}

impl From<Line<'static>> for Row {
    fn from(line: Line<'static>) -> Self {
        Self {
            line,
            target: None,
            call: None,
        }
    }
}

fn look(status: &str) -> (&'static str, Style) {
    let style = Style::new();
    match status {
        "succeeded" | "complete" => ("✓", style.green()),
        "failed" | "crashed" => ("✗", style.red()),
        "running" | "current" => ("●", style.cyan()),
        "waiting" => ("?", style.yellow()),
        "stopped" | "blocked" => ("■", style.yellow()),
        "queued" => ("◌", style.cyan()),
        "skipped" => ("–", style.dim()),
        _ => ("○", style.dim()),
    }
}

fn cell(text: &str, width: usize) -> String {
    let cut = (measure_text_width(text) > width).then_some("…");
    format!("{} ", pad_str(text, width, Alignment::Left, cut))
}

fn joined(
    parts: impl IntoIterator<Item = Span<'static>>,
    separator: &'static str,
) -> Vec<Span<'static>> {
    parts
        .into_iter()
        .flat_map(|part| [Span::raw(separator), part])
        .skip(1)
        .collect()
}

pub fn header(overview: &Overview, width: usize) -> Line<'static> {
    let tally = overview.tally().into_iter().map(|(count, status)| {
        Span::styled(format!("{count} {status}"), look(&status.to_string()).1)
    });
    let mut line = Line::from(joined(["flow".bold()].into_iter().chain(tally), "  "));
    let machine = &overview.machine;
    let mut totals = vec![format!("slots {}/{}", machine.slots.len(), machine.cap)];
    totals.extend(machine.has_waiting.then(|| "more are wanted".to_owned()));
    totals.extend(
        overview
            .total_cost()
            .map(|cost| format!("total {}", text::dollars(cost))),
    );
    let totals = totals.join(" · ");
    line.push_span(
        " ".repeat(
            width
                .saturating_sub(line.width() + measure_text_width(&totals))
                .max(2),
        ),
    );
    line.push_span(totals);
    line
}

/// What must not scroll out of sight.
pub fn alerts(overview: &Overview) -> Vec<Line<'static>> {
    let verdict = match overview.runs.len() {
        0 => Some(Line::from(overview.verdict())),
        _ => overview
            .has_all_crashed()
            .then(|| Line::from(overview.verdict()).red().bold()),
    };
    let cooling = overview
        .machine
        .cool_downs
        .iter()
        .map(|cool_down| format!("{}: {}", cool_down.harness, cool_down.describe()));
    let notes = overview
        .notes
        .iter()
        .cloned()
        .chain(cooling)
        .map(|note| Line::from(text::headline(&note, 400)).yellow());
    verdict.into_iter().chain(notes).collect()
}

pub fn of_runs(overview: &Overview, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for (index, run) in overview.runs.iter().enumerate() {
        rows.extend((index > 0).then(|| Line::default().into()));
        rows.push(Row {
            line: headline(run),
            target: Some(Target::Run(run.id.clone())),
            call: None,
        });
        rows.extend(
            overview
                .shows_projects
                .then(|| Line::from(format!("{MARGIN}{}", run.project)).dim().into()),
        );
        rows.extend(outcome(run).map(Row::from));
        rows.extend(phases(&run.phases, width).into_iter().map(Row::from));
        rows.extend(run.questions.iter().map(|question| {
            Row {
                line: Line::from(format!(
                    "{MARGIN}? {} asks: {}",
                    question.phase,
                    text::headline(&question.text, 300)
                ))
                .yellow()
                .bold(),
                target: Some(Target::Question(run.id.clone(), question.step.clone())),
                call: None,
            }
        }));
        let all: Vec<_> = run
            .swarms
            .iter()
            .flat_map(|swarm| &swarm.workers)
            .chain(&run.actors)
            .collect();
        let columns = Columns::fitting(&all, width);
        let row = |actor: &Actor, within: &str| Row {
            line: columns.line(actor, run),
            target: Some(Target::Actor(
                run.id.clone(),
                format!("{within}{}", actor.name),
            )),
            call: actor.call,
        };
        for swarm in &run.swarms {
            rows.extend(progress(swarm, width).into_iter().map(Row::from));
            rows.extend(
                swarm
                    .workers
                    .iter()
                    .map(|worker| row(worker, swarm.path.as_str())),
            );
        }
        rows.extend(run.actors.iter().map(|actor| row(actor, "")));
        rows.extend((run.more_queued > 0).then(|| {
            Line::from(format!("{MARGIN}◌ {} more queued", run.more_queued))
                .dim()
                .into()
        }));
    }
    rows
}

fn headline(run: &Board) -> Line<'static> {
    let (mark, style) = look(&run.status.to_string());
    let status = if run.is_stopping && run.pid.is_some() {
        "stopping".to_owned()
    } else {
        run.status.to_string()
    };
    let mut parts = vec![
        Span::styled(format!("{mark} {}", run.id), style.bold()),
        text::headline(&run.workflow, 20).bold(),
    ];
    parts.push(Span::styled(status, style));
    parts.extend(run.pid.map(|pid| format!("pid {pid}").dim()));
    parts.push(elapsed(run.started_at, run.ended_at).into());
    let spent = |words: String, used: f64, limit: f64| {
        if used >= 0.8 * limit {
            words.yellow()
        } else {
            words.into()
        }
    };
    parts.extend(match (run.budget.usd, run.cost_usd.unwrap_or(0.0)) {
        (Some(usd), used) => Some(spent(
            format!("{} of {}", text::dollars(used), text::dollars(usd)),
            used,
            usd,
        )),
        (None, _) => run.cost_usd.and(cost(run.cost_usd, 0)).map(Span::from),
    });
    parts.push(spent(
        format!("{}/{} calls", run.calls, run.budget.calls),
        run.calls.into(),
        run.budget.calls.into(),
    ));
    parts.extend(run.budget.seconds.map(|limit| {
        let [used, allowed] = [run.seconds_worked, limit]
            .map(|seconds| text::duration(std::time::Duration::from_secs(seconds)));
        spent(
            format!("worked {used} of {allowed}"),
            run.seconds_worked as f64,
            limit as f64,
        )
    }));
    parts
        .extend((run.unpriced_calls > 0).then(|| format!("{} unpriced", run.unpriced_calls).dim()));
    parts.extend((run.heals > 0).then(|| text::count(run.heals, "heal").yellow()));
    Line::from(joined(parts, "  "))
}

fn outcome(run: &Board) -> Option<Line<'static>> {
    let words = match (run.status, &run.reason) {
        (RunStatus::Succeeded, _) => {
            let merged = run
                .merged_into
                .as_ref()
                .map(|into| format!("merged into {into}"));
            merged.or(run.pr_url.clone()).or(run
                .branch
                .as_ref()
                .map(|branch| format!("on the branch {branch}")))?
        }
        (RunStatus::Crashed, Some(reason)) => format!("{reason}; `flow resume {}` goes on", run.id),
        (RunStatus::Failed | RunStatus::Stopped, Some(reason)) => reason.clone(),
        _ => return None,
    };
    Some(Line::styled(
        format!("{MARGIN}{}", text::headline(&words, 400)),
        look(&run.status.to_string()).1,
    ))
}

/// As many chips as fit in two lines, and how many were left out.
fn flow_chips(
    chips: impl Iterator<Item = Span<'static>>,
    first: Line<'static>,
    width: usize,
) -> (Vec<Line<'static>>, usize) {
    let (mut lines, mut chips) = (vec![first], chips);
    for chip in chips.by_ref() {
        if lines
            .last()
            .is_some_and(|line| line.width() > MARGIN.len() && line.width() + chip.width() > width)
        {
            if lines.len() == CHIP_LINES {
                return (lines, 1 + chips.count());
            }
            lines.push(Line::from(MARGIN));
        }
        lines
            .last_mut()
            .into_iter()
            .for_each(|line| line.extend([chip.clone(), "  ".into()]));
    }
    (lines, 0)
}

/// Where they do not all fit, those that are done or far off become counts.
fn phases(phases: &[PhaseCard], width: usize) -> Vec<Line<'static>> {
    let chip = |status: &str, name: &str| {
        Span::styled(format!("{} {name}", look(status).0), look(status).1)
    };
    let named = |phase: &PhaseCard| chip(&phase.status, &text::headline(phase.path.name(), 30));
    if phases.len() < 100
        && let (lines, 0) = flow_chips(phases.iter().map(named), Line::from(MARGIN), width)
    {
        return lines;
    }
    let mut counts = indexmap::IndexMap::<&str, usize>::new();
    phases
        .iter()
        .for_each(|phase| *counts.entry(&phase.status).or_default() += 1);
    let counts = counts
        .iter()
        .map(|(status, count)| chip(status, &format!("{count} {status}")));
    let notable = phases
        .iter()
        .filter(|phase| ["failed", "waiting", "running"].contains(&&*phase.status));
    flow_chips(
        counts.chain(notable.take(50).map(named)),
        Line::from(MARGIN),
        width,
    )
    .0
}

fn progress(swarm: &SwarmCard, width: usize) -> Vec<Line<'static>> {
    let (all, length) = (
        swarm.counts.iter().map(|(_, count)| count).sum::<usize>(),
        (width / 5).clamp(10, 30),
    );
    let mut line = Line::from(vec![
        MARGIN.into(),
        text::headline(&swarm.path.public(), 24).bold(),
        " ".into(),
    ]);
    let (mut counted, mut drawn) = (0, 0);
    for ((status, count), block) in swarm.counts.iter().zip(["█", "✗", "■", "▒", "░"]) {
        counted += count;
        // Even one failure among a thousand tasks gets a mark.
        let end = (counted * length / all.max(1)).max(drawn + usize::from(*count > 0));
        line.push_span(Span::styled(block.repeat(end - drawn), look(status).1));
        drawn = end;
    }
    line.push_span(format!(
        " {}/{}  ",
        swarm.counts[0].1,
        text::count(all, "task")
    ));
    let troubles = swarm.counts[1..3].iter().filter(|(_, count)| *count > 0);
    let troubles =
        troubles.map(|(status, count)| Span::styled(format!("{count} {status}"), look(status).1));
    let groups = swarm.groups.iter().map(|(name, complete, all)| {
        Span::styled(
            format!("[{name} {complete}/{all}]"),
            if complete == all {
                look("complete").1
            } else {
                Style::new().magenta()
            },
        )
    });
    flow_chips(troubles.chain(groups), line, width).0
}

struct Columns {
    name: usize,
    model: usize,
    subject: usize,
    has_costs: bool,
}

impl Columns {
    fn fitting(actors: &[&Actor], width: usize) -> Self {
        let widest = |text: fn(&Actor) -> &str| {
            actors
                .iter()
                .map(|actor| measure_text_width(text(actor)))
                .max()
                .unwrap_or(0)
        };
        Self {
            name: widest(|actor| &actor.name),
            model: widest(|actor| &actor.model).min(width / 6 + 1),
            subject: widest(|actor| &actor.subject).min(width / 6 + 1),
            has_costs: actors.iter().any(|actor| actor.cost_usd.is_some()),
        }
    }

    fn line(&self, actor: &Actor, run: &Board) -> Line<'static> {
        let (dot, style) = match actor.health {
            Health::Active => ("●", Style::new().green()),
            Health::Quiet => ("◐", Style::new().yellow()),
            Health::Silent => ("!", Style::new().red().bold()),
            Health::Idle => ("○", Style::new().dim()),
            Health::Broken => ("✗", Style::new().red()),
        };
        let until = run.ended_at.filter(|_| actor.health == Health::Idle);
        let silence = actor
            .last_output_at
            .filter(|_| actor.health != Health::Idle)
            .map(|at| format!("{} ago", text::age(at)));
        let cost = self
            .has_costs
            .then(|| cell(&actor.cost_usd.map(text::dollars).unwrap_or_default(), 6));
        Line::from(vec![
            Span::styled(format!("{MARGIN}{dot} "), style),
            cell(&actor.name, self.name).bold(),
            Span::styled(
                cell(actor.state, 9),
                if actor.health == Health::Active {
                    Style::new()
                } else {
                    style
                },
            ),
            cell(&actor.model, self.model).blue(),
            cell(
                &actor
                    .since
                    .map(|since| elapsed(since, until))
                    .unwrap_or_default(),
                7,
            )
            .into(),
            cost.unwrap_or_default().into(),
            Span::styled(
                cell(&silence.unwrap_or_default(), 7),
                if actor.health == Health::Active {
                    Style::new().dim()
                } else {
                    style
                },
            ),
            cell(&actor.subject, self.subject).into(),
            cell(
                &actor
                    .round
                    .map(|round| format!("r{round}"))
                    .unwrap_or_default(),
                2,
            )
            .into(),
            actor.activity.clone().dim(),
        ])
    }
}

fn section(
    name: &str,
    items: Vec<(&Board, &Item)>,
    names_runs: bool,
    width: usize,
) -> Vec<Line<'static>> {
    let rule = (!items.is_empty()).then(|| {
        Line::from(format!(
            "── {name} {}",
            "─".repeat(width.saturating_sub(name.len() + 4))
        ))
        .dim()
    });
    let lines = items.into_iter().map(|(run, item)| {
        let run = if names_runs {
            format!("{} ", run.id)
        } else {
            String::new()
        };
        let text = if item.is_trouble {
            item.text.clone().red()
        } else {
            item.text.clone().into()
        };
        Line::from(vec![
            format!("{} {run}", text::clock_time(item.at)).dim(),
            text,
        ])
    });
    rule.into_iter().chain(lines).collect()
}

pub fn errors(overview: &Overview, most: usize, width: usize) -> Vec<Line<'static>> {
    section(
        "errors",
        overview.latest(most, |run| &run.errors),
        overview.runs.len() > 1,
        width,
    )
}

pub fn events(overview: &Overview, most: usize, width: usize) -> Vec<Line<'static>> {
    section(
        "events",
        overview.latest(most, |run| &run.feed),
        overview.runs.len() > 1,
        width,
    )
}
