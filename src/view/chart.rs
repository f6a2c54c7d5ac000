//! A table of figures with a rate in each row. A terminal gets its cells, and the cockpit also draws
//! each rate as a bar with its interval.

use serde::Serialize;

use super::format::rate_cell;
use super::table;
use crate::base::statistics::Interval;

#[derive(Serialize)]
pub struct Chart {
    pub headings: &'static [&'static str],
    /// What the rates are of.
    pub rate_name: &'static str,
    pub rows: Vec<ChartRow>,
    pub legend: &'static str,
}

#[derive(Serialize)]
pub struct ChartRow {
    /// The first is the row's name.
    pub cells: Vec<String>,
    /// None if there is no data behind it.
    pub rate: Option<Rate>,
}

#[derive(Serialize)]
pub struct Rate {
    share: f64,
    interval: Interval,
    text: String,
}

impl Rate {
    pub fn of(count: u32, total: u32, interval: Option<Interval>) -> Option<Self> {
        Some(Self {
            interval: interval?,
            share: f64::from(count) / f64::from(total),
            text: rate_cell(count, total, interval),
        })
    }
}

impl Chart {
    pub fn table(&self) -> String {
        let dim = |name: &&str| console::style(name.to_uppercase()).dim().to_string();
        let mut rows = vec![Vec::from_iter(self.headings.iter().map(dim))];
        rows.extend(self.rows.iter().map(|row| row.cells.clone()));
        table(&rows)
    }
}
