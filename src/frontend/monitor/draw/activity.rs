//! The lines of a run's workers and open calls, in columns that line up.

use console::{Alignment, measure_text_width, pad_str};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::style::MARGIN;
use crate::base::text;
use crate::view::board::{ActivityCard, Board, Health};
use crate::view::elapsed;

const STATE_WIDTH: usize = 9;
const TIME_WIDTH: usize = 7;
const COST_WIDTH: usize = 6;
const SILENCE_WIDTH: usize = 7;
const ROUND_WIDTH: usize = 2;

/// The columns whose width depends on what they hold.
pub struct Columns {
    name_width: usize,
    model_width: usize,
    subject_width: usize,
    /// Whether any line has a cost. If none does, the column is left out.
    has_costs: bool,
}

impl Columns {
    /// Columns that fit all the workers and open calls of a run, on a screen that is `width` wide.
    pub fn for_run(run: &Board, width: usize) -> Self {
        let workers = run.swarms.iter().flat_map(|swarm| &swarm.workers);
        let cards: Vec<_> = workers.chain(&run.open_calls).collect();
        let widest = |text_of: fn(&ActivityCard) -> &str| {
            let widths = cards.iter().map(|card| measure_text_width(text_of(card)));
            widths.max().unwrap_or(0)
        };
        let max_width = width / 6 + 1;
        Self {
            name_width: widest(|card| &card.name),
            model_width: widest(|card| &card.model).min(max_width),
            subject_width: widest(|card| &card.subject).min(max_width),
            has_costs: cards.iter().any(|card| card.cost_usd.is_some()),
        }
    }

    pub fn line(&self, card: &ActivityCard, run: &Board) -> Line<'static> {
        let is_idle = card.health == Health::Idle;
        // A call can outlive its engine, so only an idle card's clock stops with the run.
        let until = if is_idle { run.ended_at } else { None };
        let time = card.since.map(|since| elapsed(since, until));
        let silence = match card.last_output_at {
            Some(at) if !is_idle => format!("{} ago", text::age(at)),
            _ => String::new(),
        };
        let round = card.round.map(|round| format!("r{round}"));

        let health_style = health_style(card.health);
        let mut state_style = health_style;
        let mut silence_style = health_style;
        if card.health == Health::Active {
            state_style = Style::new();
            silence_style = Style::new().dim();
        }

        let symbol = health_symbol(card.health);
        let mut line = Line::from(vec![
            Span::styled(format!("{MARGIN}{symbol} "), health_style),
            cell(&card.name, self.name_width).bold(),
            cell(&card.state.to_string(), STATE_WIDTH).style(state_style),
            cell(&card.model, self.model_width).blue(),
            cell(&time.unwrap_or_default(), TIME_WIDTH),
        ]);
        if self.has_costs {
            let cost = card.cost_usd.map(text::dollars).unwrap_or_default();
            line.push_span(cell(&cost, COST_WIDTH));
        }
        line.extend([
            cell(&silence, SILENCE_WIDTH).style(silence_style),
            cell(&card.subject, self.subject_width),
            cell(&round.unwrap_or_default(), ROUND_WIDTH),
            card.activity.clone().dim(),
        ]);
        line
    }
}

/// A text padded or cut to `width`, and a space after it.
fn cell(text: &str, width: usize) -> Span<'static> {
    let ellipsis = (measure_text_width(text) > width).then_some("…");
    let fitted = pad_str(text, width, Alignment::Left, ellipsis);
    Span::raw(format!("{fitted} "))
}

fn health_symbol(health: Health) -> &'static str {
    match health {
        Health::Active => "●",
        Health::Quiet => "◐",
        Health::Silent => "!",
        Health::Idle => "○",
        Health::Broken => "✗",
    }
}

fn health_style(health: Health) -> Style {
    let plain = Style::new();
    match health {
        Health::Active => plain.green(),
        Health::Quiet => plain.yellow(),
        Health::Silent => plain.red().bold(),
        Health::Idle => plain.dim(),
        Health::Broken => plain.red(),
    }
}
